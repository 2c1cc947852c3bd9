"""A job from its claim to its end. Celery and the embedded worker both come through here."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from service import logs
from service.errors import Refusal, Unavailable
from service.jobs import notifying
from service.jobs.broker import Lane
from service.jobs.runtime import Runtime
from service.jobs.table import JOBS
from service.jobs.training_requests import queue_refit
from service.jobs.work import Done, FanOut, RetryLater, Superseded, Work, enqueue, without_erased
from service.models.answering import to_body
from service.models.saved_models import NeedsRefit
from service.store import jobs, sites
from service.store.database import Connection
from service.store.jobs import Job

HEARTBEAT_SECONDS = 1.0
PAUSE_AFTER_OUTAGE = timedelta(seconds=2)

log = logging.getLogger(__name__)
_under_way: dict[str, Work] = {}
_last_served: dict[Lane, dict[int | None, float]] = {lane: {} for lane in Lane}  # by tenant
_stopping = threading.Event()


def run_next(runtime: Runtime, lane: Lane) -> bool:
    """Run a due job of the tenant whose turn it is. Says whether there was any."""
    while not _stopping.is_set():
        with runtime.database.read() as connection:
            job_id = jobs.fairest_due(connection, lane, _last_served[lane])
        if job_id is None:
            break
        with runtime.database.write() as connection:
            job = jobs.claim(connection, job_id, runtime.settings.job_lease)
        if job:
            _last_served[lane][job.tenant_id] = time.monotonic()
            _run(runtime, job)
            return True
    return False


def run_until_claimed(runtime: Runtime, lane: Lane, job_id: str) -> None:
    """A message only wakes a worker. Other jobs may go first, but the named job is not left behind."""
    while run_next(runtime, lane):
        with runtime.database.read() as connection:
            if not jobs.is_due(connection, job_id):
                return


def _run(runtime: Runtime, job: Job) -> None:
    work = _under_way[job.id] = Work(runtime, job, job.progress)
    context = logs.job_id.set(job.id)
    log.info("Job started", extra={"fields": {"name": job.name, "attempt": job.attempt}})
    while True:
        try:
            _attempt(work)
            break
        except Unavailable:  # not even the failure could be recorded
            time.sleep(PAUSE_AFTER_OUTAGE.total_seconds())
    logs.job_id.reset(context)
    del _under_way[job.id]
    runtime.publish()


def hand_back() -> None:
    """Queue this process's jobs again as it stops, so that another worker need not wait for their leases."""
    _stopping.set()
    for work in list(_under_way.values()):
        with suppress(Unavailable), work.runtime.database.write(wait=False) as connection:
            _settle(connection, work.job, jobs.queued_again())


def _attempt(work: Work) -> None:
    job = work.job
    try:
        work.progress(0)
        with _heartbeat(work):
            outcome = JOBS[job.name](work)
            with work.runtime.database.write() as connection:
                _conclude(connection, job, outcome)
        return
    except Superseded:
        return
    except NeedsRefit as trouble:
        queue_refit(work.runtime, trouble.version)
        ending = _refused(job, trouble)
    except (RetryLater, Unavailable) as setback:
        delay = setback.delay if isinstance(setback, RetryLater) else PAUSE_AFTER_OUTAGE
        ending = jobs.queued_again(delay) | {"retries": job.retries + 1}
    except Refusal as refusal:
        ending = _refused(job, refusal)
    except Exception:
        log.exception("The job met an internal error")
        ending = _failed("The job met an internal error. The worker's log has the details.", "internal-error")
    with work.runtime.database.write() as connection:
        _settle(connection, job, ending)


def _conclude(connection: Connection, job: Job, outcome: Done | FanOut) -> None:
    if isinstance(outcome, FanOut):
        children = without_erased(connection, outcome.children)
        if jobs.change(connection, job, fanned_out=True, lease_until=None):
            enqueue(connection, *children, parent_id=job.id)
            jobs.wake_parent(connection, job.id)
        return
    sites.hold(connection, outcome.site_ids)
    values = {"progress": 1.0, "result": outcome.result, "model_id": outcome.model_id, "part": outcome.part}
    if _settle(connection, job, jobs.ended("succeeded", **values)) and outcome.commit:
        outcome.commit(connection)


def _failed(detail: str, code: str) -> dict[str, Any]:
    return jobs.ended("failed", error=detail, error_code=code)


def _refused(job: Job, refusal: Refusal) -> dict[str, Any]:
    """A call keeps the whole problem, which is its reply."""
    problem = to_body(refusal) if job.name in jobs.CALL_JOBS else None
    return _failed(refusal.detail, refusal.code) | {"part": problem}


def _settle(connection: Connection, job: Job, ending: dict[str, Any]) -> bool:
    """End a claim, if it still stands. The last child to end queues its parent's finish."""
    jobs.lock_family(connection, job)
    if not jobs.change(connection, job, **ending):
        return False
    log.info(
        "Job %s", ending["status"], extra={"fields": {"job_id": job.id, "code": ending.get("error_code")}}
    )
    if ending["status"] != "queued":
        jobs.drop_parts(connection, job.id)
        if not job.payload.get("awaited"):
            notifying.job_ended(connection, job, ending)
        if job.parent_id:
            jobs.wake_parent(connection, job.parent_id)
    return True


def recover(runtime: Runtime, lease_before: datetime | None) -> None:
    """Retry the jobs of workers that died, and give up on one that keeps killing them."""
    with runtime.database.read() as connection:
        abandoned = jobs.abandoned(connection, lease_before)
    for job in abandoned:
        deaths = job.deaths + 1
        ending = jobs.queued_again()
        if deaths >= runtime.settings.job_attempts:
            ending = _failed(f"Its worker died {deaths} times, perhaps for lack of memory.", "worker-lost")
        with runtime.database.write() as connection:
            _settle(connection, job, ending | {"deaths": deaths})


@contextmanager
def _heartbeat(work: Work) -> Iterator[None]:
    stopped, runtime = threading.Event(), work.runtime

    def beat() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with suppress(Unavailable), runtime.database.write(wait=False) as connection:
                jobs.extend(
                    connection, work.job, datetime.now(UTC) + runtime.settings.job_lease, work.share_done
                )

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
