"""What a job's function is given, and the ways in which it can end."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import Any

from service.jobs.broker import Lane
from service.jobs.runtime import Runtime
from service.store import jobs, sites
from service.store.database import Connection
from service.store.jobs import Job

PROGRESS_SECONDS = 0.5
# These read the data as it is when they start, so one that waits does the work of any number like it.
JOINED_WHILE_WAITING = {"train", "train-each", "refresh", "refresh-sites", "check-event"}


@dataclass(frozen=True)
class NewJob:
    name: str
    tenant_id: int | None
    payload: dict[str, Any] = field(default_factory=dict)
    lane: Lane = Lane.TRAINING
    site_id: int | None = None  # the job is erased with this site
    once: str | None = None  # it is left out while an unfinished job has the same


def enqueue(connection: Connection, *new: NewJob, parent_id: str | None = None) -> list[str]:
    """Queue jobs in the caller's transaction. After the commit, call `Runtime.publish`."""
    sites.hold(connection, _sites_of(new))
    if parent_id:
        return jobs.add(connection, [vars(job) | {"parent_id": parent_id} for job in new])
    return [_add_or_join(connection, job) for job in new]


def without_erased(connection: Connection, new: Sequence[NewJob]) -> list[NewJob]:
    """Those whose site, if they have one, still exists. It is then held."""
    existing = sites.hold_existing(connection, _sites_of(new))
    return [job for job in new if job.site_id is None or job.site_id in existing]


def _sites_of(new: Sequence[NewJob]) -> list[int]:
    return [job.site_id for job in new if job.site_id]


def _add_or_join(connection: Connection, job: NewJob) -> str:
    row = asdict(job)
    if job.once or job.name not in JOINED_WHILE_WAITING:
        return jobs.add(connection, [row])[0]
    digest = hashlib.sha256(json.dumps(row, sort_keys=True).encode()).hexdigest()
    return jobs.add_or_join(connection, row, digest)


@dataclass(frozen=True)
class Done:
    result: dict[str, Any] | None = None
    model_id: str | None = None
    part: bytes | None = None  # for the parent
    # Runs in the transaction that ends the job, so not after a cancel or when another worker has taken over.
    commit: Callable[[Connection], None] | None = None
    site_ids: Sequence[int] = ()  # that `commit` stores something of. The job fails if one has been erased


@dataclass(frozen=True)
class FanOut:
    """When all the children have ended, the function runs again with `job.fanned_out` set."""

    children: Sequence[NewJob]


class RetryLater(Exception):
    """Queues the job again, with `job.retries` one higher."""

    def __init__(self, delay: timedelta = timedelta(0)) -> None:
        self.delay = delay


class Superseded(Exception):
    """The job was cancelled, or given to another worker."""


@dataclass
class Work:
    runtime: Runtime
    job: Job
    share_done: float = 0.0
    _checked_at: float = 0.0

    @property
    def tenant_id(self) -> int:
        assert self.job.tenant_id is not None
        return self.job.tenant_id

    def progress(self, share_done: float) -> None:
        """Note how far the work is, and stop it if it is no longer wanted."""
        self.share_done = max(self.share_done, min(float(share_done), 1.0))
        if time.monotonic() - self._checked_at > PROGRESS_SECONDS:
            self._checked_at = time.monotonic()
            with self.runtime.database.read() as connection:
                if not jobs.is_held(connection, self.job):
                    raise Superseded
