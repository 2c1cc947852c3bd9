"""When a new version of a model replaces the active one, and what follows from that."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from service.jobs import refreshing
from service.jobs.work import NewJob, enqueue
from service.models.catalogue import kind_named
from service.store import jobs, models, sites
from service.store.database import Connection
from service.store.jobs import Job
from service.store.models import Version

CLEARLY_WORSE = 0.05  # a scheduled retraining that scores this much below the active model stays inactive
CLEARLY_OLDER = timedelta(days=3)  # erasing the site that was furthest ahead makes no period older


def conclude(connection: Connection, job: Job, new: Version, active: Version | None) -> None:
    """Activate the version that a job has trained, or else say in the job's result why not."""
    if reason := _reason_to_stay_inactive(new, active, job.payload):
        reason += f" To use it, call POST /v1/models/{new.id}/activate."
        jobs.set_result(connection, job.id, {"active": False, "reason": reason})
    else:
        activate(connection, new)
        jobs.set_result(connection, job.id, {"active": True})


def left_inactive(trainings: Sequence[Job]) -> dict[str, Any]:
    """What the job of several trainings says of those whose models stay inactive."""
    reasons = [job.result["reason"] for job in trainings if job.result and "reason" in job.result]
    if not reasons:
        return {}
    reason = f"{len(reasons)} of the {len(trainings)} models stay inactive. The first: {reasons[0]}"
    return {"active": False, "reason": reason if trainings[1:] else reasons[0]}


def _reason_to_stay_inactive(new: Version, active: Version | None, payload: dict[str, Any]) -> str | None:
    if new.request["activate"] is not None:
        return None if new.request["activate"] else "The request said `activate: false`."
    if active is None:
        return None
    kind = kind_named(new.kind)
    if not kind.settings_of(new).same_as(kind.settings_of(active)):
        return "Its settings differ from the active model's."
    period, active_period = ((version.request["start"], version.request["end"]) for version in (new, active))
    repeats_active = period == active_period and (payload.get("refit") or payload.get("scheduled"))
    if any(period) and not repeats_active:
        return "It was trained on a stated period, and another model is active."
    if payload.get("refit"):  # the active model can no longer answer
        return None
    until, active_until = new.trained_until, active.trained_until
    # A model cannot have seen what came after it was made: such an end is that of a misdated reading.
    if until and active_until and until + CLEARLY_OLDER < active_until <= active.created_at:
        return f"Its data ends on {until:%Y-%m-%d}, and the active model's on {active_until:%Y-%m-%d}."
    if payload.get("scheduled") and (new.score or 0) < (active.score or 0) - CLEARLY_WORSE:
        return f"It scores {new.score or 0:.2f}, and the active model {active.score:.2f}."
    return None


def activate(connection: Connection, version: Version) -> None:
    if version.site_id:
        sites.hold(connection, [version.site_id])
        payload = {"kind": version.kind, "site_ids": [version.site_id]}
        refresh = NewJob("refresh-sites", version.tenant_id, payload, site_id=version.site_id)
    else:
        refresh = refreshing.job_for(version.tenant_id, version.kind)
    models.activate(connection, version)
    enqueue(connection, refresh)
