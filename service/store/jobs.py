"""The job table. A job's row is the truth about it; a broker only hints at where to look."""

import secrets
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    bindparam,
    case,
    delete,
    exists,
    func,
    select,
    update,
)

from service.errors import NotFound
from service.store.bulk import BINARY_RESULTS, among, insert_new
from service.store.tables import jobs, now, schedules

UNFINISHED = ("queued", "running")
# A fleet call and its parts. Somebody is waiting for them, so they go before the tenant's other jobs.
CALL_JOBS = CALL, CALL_PART = "call", "call-part"
# Starts a `once` that holds only until the job is first claimed.
WHILE_WAITING = "waiting "


@dataclass(frozen=True)
class Job:
    id: str
    tenant_id: int | None
    parent_id: str | None
    name: str
    lane: str
    payload: dict[str, Any]
    status: str
    progress: float
    attempt: int
    deaths: int
    retries: int
    fanned_out: bool
    created_at: datetime
    finished_at: datetime | None
    model_id: str | None
    result: dict[str, Any] | None
    error: str | None
    error_code: str | None


COLUMNS = [jobs.c[column.name] for column in fields(Job)]


def new_id() -> str:
    """Unguessable, and sorted by age."""
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"


def add(connection: Connection, rows: Sequence[dict[str, Any]]) -> list[str]:
    """Queue jobs. One whose `once` is taken by an unfinished job is left out."""
    ids = sorted(new_id() for _ in rows)
    insert_new(connection, jobs, [{"id": job_id, **row} for job_id, row in zip(ids, rows, strict=True)])
    return ids


def add_or_join(connection: Connection, row: dict[str, Any], digest: str) -> str:
    """Queue a job, unless one with this digest has not started yet. Gives the id of whichever waits."""
    once = WHILE_WAITING + digest
    # The lock keeps it from starting before the caller commits what it has to see.
    waiting = select(jobs.c.id).where(jobs.c.once == once, jobs.c.finished_at.is_(None))
    while not (job_id := connection.scalar(waiting.with_for_update(key_share=True))):
        add(connection, [row | {"once": once}])
    return job_id


def look_up(connection: Connection, tenant_id: int, job_id: str) -> Job | None:
    row = connection.execute(select(*COLUMNS).filter_by(tenant_id=tenant_id, id=job_id)).first()
    return Job(*row) if row else None


def get(connection: Connection, tenant_id: int, job_id: str) -> Job:
    if job := look_up(connection, tenant_id, job_id):
        return job
    raise NotFound(f"There is no job {job_id!r}.")


def find(
    connection: Connection, tenant_id: int, *, before: str | None, limit: int, **equal: str | None
) -> list[Job]:
    """Newest first."""
    query = select(*COLUMNS).where(jobs.c.tenant_id == tenant_id).filter_by(**equal)
    if before:
        query = query.where(jobs.c.id < before)
    return [Job(*row) for row in connection.execute(query.order_by(jobs.c.id.desc()).limit(limit))]


def children(connection: Connection, parent_id: str) -> list[Job]:
    query = select(*COLUMNS).where(jobs.c.parent_id == parent_id).order_by(jobs.c.id)
    return [Job(*row) for row in connection.execute(query)]


def parts(connection: Connection, job_ids: Sequence[str]) -> Iterator[bytes]:
    for job_id in job_ids:
        query = select(jobs.c.part).where(jobs.c.id == job_id)
        if (row := connection.execute(query, execution_options=BINARY_RESULTS).first()) is None:
            raise NotFound(f"There is no job {job_id!r}.")
        yield row.part


def _due() -> ColumnElement[bool]:
    return (jobs.c.status == "queued") & (jobs.c.run_after <= now())


def is_due(connection: Connection, job_id: str) -> bool:
    return connection.scalar(select(jobs.c.id).where(jobs.c.id == job_id, _due())) is not None


def fairest_due(connection: Connection, lane: str, last_served: Mapping[int | None, float]) -> str | None:
    """The oldest due job of the tenant that has the fewest workers, or else was served longest ago."""
    due = _due() & (jobs.c.lane == lane)
    oldest = (
        select(jobs.c.tenant_id).where(due).group_by(jobs.c.tenant_id).order_by(func.min(jobs.c.run_after))
    )
    if not (tenants := connection.scalars(oldest).all()):
        return None
    held = (jobs.c.status == "running") & (jobs.c.lane == lane) & jobs.c.lease_until.is_not(None)
    workers = Counter(connection.scalars(select(jobs.c.tenant_id).where(held)))
    tenant = min(tenants, key=lambda tenant: (workers[tenant], last_served.get(tenant, 0)))
    query = select(jobs.c.id).where(due, jobs.c.tenant_id == tenant)
    return connection.scalar(
        query.order_by(jobs.c.name.not_in(CALL_JOBS), jobs.c.run_after, jobs.c.id).limit(1)
    )


def unpublished(connection: Connection, lane: str, published_before: datetime | None) -> list[str]:
    waiting: ColumnElement[bool] = jobs.c.published_at.is_(None)
    if published_before:
        waiting |= jobs.c.published_at < published_before
    query = select(jobs.c.id).where(_due(), jobs.c.lane == lane, waiting)
    return list(connection.scalars(query.order_by(jobs.c.run_after, jobs.c.id)))


def mark_published(connection: Connection, job_ids: Sequence[str], began: datetime) -> None:
    # Not one that has run and been queued again since publishing began, nor one that is being changed.
    still = select(jobs.c.id).where(among(connection, jobs.c.id, job_ids), jobs.c.run_after <= began)
    free = jobs.c.id.in_(still.with_for_update(skip_locked=True, key_share=True))
    connection.execute(update(jobs).where(free).values(published_at=now()))


def claim(connection: Connection, job_id: str, lease: timedelta) -> Job | None:
    taken = {"status": "running", "attempt": jobs.c.attempt + 1, "lease_until": now() + lease}
    once = case((jobs.c.once.startswith(WHILE_WAITING), None), else_=jobs.c.once)
    claiming = update(jobs).where(jobs.c.id == job_id, _due()).values(**taken, once=once)
    row = connection.execute(claiming.returning(*COLUMNS)).first()
    return Job(*row) if row else None


def _still_held(job: Job) -> ColumnElement[bool]:
    return (jobs.c.id == job.id) & (jobs.c.attempt == job.attempt) & (jobs.c.status == "running")


def is_held(connection: Connection, job: Job) -> bool:
    return connection.scalar(select(jobs.c.id).where(_still_held(job))) is not None


def change(connection: Connection, job: Job, **values: Any) -> bool:
    """Change a claimed job, unless it has been cancelled or given to another worker. Says whether it did."""
    return bool(connection.execute(update(jobs).where(_still_held(job)).values(values)).rowcount)


def set_result(connection: Connection, job_id: str, result: dict[str, Any]) -> None:
    """For what is known only in the transaction that ends a job."""
    connection.execute(update(jobs).where(jobs.c.id == job_id).values(result=result))


def extend(connection: Connection, job: Job, lease_until: datetime, progress: float) -> None:
    leased = update(jobs).where(_still_held(job), jobs.c.lease_until.is_not(None))
    connection.execute(leased.values(lease_until=lease_until, progress=progress))


def lock_family(connection: Connection, job: Job) -> None:
    """Parents are locked before their children, so that finishing and cancelling cannot deadlock."""
    if job.parent_id:
        connection.execute(
            select(jobs.c.id).where(jobs.c.id == job.parent_id).with_for_update(key_share=True)
        )


def queued_again(delay: timedelta = timedelta(0)) -> dict[str, Any]:
    return {"status": "queued", "lease_until": None, "published_at": None, "run_after": now() + delay}


def ended(status: str, **values: Any) -> dict[str, Any]:
    return {"status": status, "lease_until": None, "finished_at": now(), **values}


def _ready_to_finish() -> ColumnElement[bool]:
    child = jobs.alias()
    busy = exists().where(child.c.parent_id == jobs.c.id, child.c.status.in_(UNFINISHED))
    return (jobs.c.status == "running") & jobs.c.lease_until.is_(None) & ~busy


def wake_parent(connection: Connection, parent_id: str) -> None:
    """Queue a parent's finish if all its children have ended."""
    connection.execute(update(jobs).where(jobs.c.id == parent_id, _ready_to_finish()).values(queued_again()))


def orphaned_parents(connection: Connection) -> list[str]:
    """Parents that nobody woke, because their last child was erased with its site."""
    return list(connection.scalars(select(jobs.c.id).where(_ready_to_finish())))


def _mean_progress(of: FromClause) -> ColumnElement[float]:
    return func.coalesce(func.avg(case((of.c.finished_at.is_(None), of.c.progress), else_=1.0)), 0)


def share_done(connection: Connection, parent_id: str) -> float:
    return float(
        connection.execute(select(_mean_progress(jobs)).where(jobs.c.parent_id == parent_id)).scalar_one()
    )


_PARTS = jobs.alias()
_SHARE_OF_UNFINISHED = select(
    select(_mean_progress(_PARTS)).where(_PARTS.c.parent_id == jobs.c.id).scalar_subquery()
).where(jobs.c.id == bindparam("job_id"), jobs.c.finished_at.is_(None))


def share_of_unfinished(connection: Connection, job_id: str) -> float | None:
    """As `share_done`, or None once the job has ended or is gone."""
    return connection.scalar(_SHARE_OF_UNFINISHED, {"job_id": job_id})


def drop_parts(connection: Connection, parent_id: str) -> None:
    connection.execute(
        update(jobs).where(jobs.c.parent_id == parent_id, jobs.c.part.is_not(None)).values(part=None)
    )


def cancel(connection: Connection, job: Job) -> None:
    """End a job and all its unfinished descendants."""
    lock_family(connection, job)
    generation: ColumnElement[bool] = jobs.c.id == job.id
    while True:
        ending = update(jobs).where(generation, jobs.c.status.in_(UNFINISHED)).values(ended("cancelled"))
        cancelled = connection.scalars(ending.returning(jobs.c.id)).all()
        if not cancelled:
            break
        generation = among(connection, jobs.c.parent_id, cancelled)
        connection.execute(update(jobs).where(generation, jobs.c.part.is_not(None)).values(part=None))
    if job.parent_id:
        wake_parent(connection, job.parent_id)


def abandoned(connection: Connection, lease_before: datetime | None) -> list[Job]:
    """Claimed jobs whose lease ran out before a moment, or all claimed jobs."""
    expired = jobs.c.lease_until < lease_before if lease_before else jobs.c.lease_until.is_not(None)
    return [
        Job(*row) for row in connection.execute(select(*COLUMNS).where(jobs.c.status == "running", expired))
    ]


def census(connection: Connection) -> list[tuple[Any, ...]]:
    """For each lane and status, how many jobs there are and the earliest that one was due."""
    query = select(jobs.c.lane, jobs.c.status, func.count(), func.min(jobs.c.run_after))
    return list(map(tuple, connection.execute(query.group_by(jobs.c.lane, jobs.c.status))))


def forget(connection: Connection, finished_before: datetime) -> None:
    connection.execute(delete(jobs).where(jobs.c.parent_id.is_(None), jobs.c.finished_at < finished_before))


def forget_those_of_site(connection: Connection, site_id: int) -> None:
    connection.execute(delete(jobs).filter_by(site_id=site_id))


def forget_calls(connection: Connection, *, finished_before: datetime | None = None, **equal: Any) -> None:
    """Delete fleet calls with their results, which may name sites."""
    calls = delete(jobs).filter_by(name=CALL, **equal)
    connection.execute(calls.where(jobs.c.finished_at < finished_before) if finished_before else calls)


def last_runs(connection: Connection) -> dict[str, datetime]:
    return dict(connection.execute(select(schedules)).all())


def take_turn(connection: Connection, name: str, every: timedelta) -> bool:
    """Whether a schedule is due; one replica is told yes. Its clock starts when it is first asked about."""
    insert_new(connection, schedules, [{"name": name, "last_run": now()}])
    due = update(schedules).where(schedules.c.name == name, schedules.c.last_run <= now() - every)
    return bool(connection.execute(due.values(last_run=now())).rowcount)
