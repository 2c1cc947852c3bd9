"""Training: summarise sites in batches, fit, and store a new version."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import compress, zip_longest
from typing import Any

from service.analysis import sampling
from service.clock.local_time import moment_of
from service.clock.windows import Window
from service.end_uses.attribute_values import text_of, worth_predicting
from service.errors import Conflict, InsufficientData, NotFound
from service.jobs import retention
from service.jobs.activation import conclude, left_inactive
from service.jobs.fleet_job import FleetJob, batches
from service.jobs.training_requests import TrainingRequest, training_job
from service.jobs.work import Done, NewJob, RetryLater, Work
from service.models import formats
from service.models.catalogue import kind_named
from service.models.kind import AnyKind, AnyModel, Scope, Summary, Trained, Training
from service.store import appliances, jobs, keys, models, sites
from service.store.database import Connection
from service.store.jobs import Job
from service.store.models import Version
from service.store.sites import Selection

SUMMARY_SHARE = 0.5  # of a training's progress


def _request(work: Work) -> TrainingRequest:
    return TrainingRequest.model_validate(work.job.payload["request"])


def _sample(work: Work) -> tuple[list[int], int]:
    """The ids of the sites to train on, and the number of those that they were drawn from."""
    request = _request(work)
    with work.runtime.database.read() as connection:
        ids, names = sites.find_names(connection, work.tenant_id, request.selection)
        if name := request.attribute:
            stated = sites.attributes_of(connection, work.tenant_id, request.selection)
            labelled = {site_id for site_id, attributes in stated if text_of(attributes.get(name))}
            has_it = [site_id in labelled for site_id in ids]
            ids, names = list(compress(ids, has_it)), list(compress(names, has_it))
    kind = kind_named(request.kind)
    if not kind.most_training_sites:
        return ids, len(ids)
    lots = sampling.lots(names, kind.settings.model_validate(request.settings).seed)
    return list(compress(ids, sampling.drawn(lots, len(ids), kind.most_training_sites))), len(ids)


def _trainings(work: Work) -> list[NewJob]:
    """One for each site, appliance type or attribute that qualifies."""
    request = _request(work)
    scope = kind_named(request.kind).scope
    site_ids: list[int] = []
    with work.runtime.database.read() as connection:
        if scope == Scope.SITE:
            site_ids, names = sites.find_names(connection, work.tenant_id, request.selection)
        elif scope == Scope.ATTRIBUTE:
            stated = sites.attributes_of(connection, work.tenant_id, request.selection)
            names = worth_predicting(attributes for _, attributes in stated)
        else:
            names = appliances.types_in_use(connection, work.tenant_id, Selection(tag=request.tag))
    return [
        training_job(work.tenant_id, request.model_copy(update={scope.value: name}), site_id)
        for name, site_id in zip_longest(names, site_ids)
    ]


def _count_trainings(work: Work, trainings: Sequence[Job]) -> Done:
    if not trainings:
        raise _nothing_to_train_on(_request(work))
    trained = [training.model_id for training in trainings if training.model_id]
    return Done(
        dict(Counter(training.status for training in trainings)) | left_inactive(trainings),
        trained[0] if len(trained) == 1 else None,
    )


def _batches_to_summarise(work: Work) -> list[NewJob]:
    """None for a fleet of one batch, which the training summarises itself."""
    site_ids, population = _sample(work)
    pieces = batches(site_ids, kind_named(_request(work).kind).batch_size)
    shared = work.job.payload | {"population": population}
    parts = [NewJob("summarise", work.tenant_id, shared | {"site_ids": piece}) for piece in pieces]
    return parts if len(parts) > 1 else []


def summarise(work: Work) -> Done:
    kind, training, _ = _prepare(work, work.job.payload["population"])
    summary = _summarise(kind, training, work.job.payload["site_ids"])
    return Done(part=formats.dump_plain_data({"summary": summary.data, "seen_until": summary.data_through}))


def _fit(work: Work, parts: Sequence[Job]) -> Done:
    request, (site_ids, population) = _request(work), _sample(work)
    if not site_ids:
        raise _nothing_to_train_on(request)
    kind, training, latest = _prepare(work, population)
    with work.runtime.database.read() as connection:
        moved_in = _moved_in(connection, work)
    if parts:
        with work.runtime.database.read() as connection:
            loaded = map(formats.load_plain_data, jobs.parts(connection, [part.id for part in parts]))
            summaries = [Summary(part["summary"], part["seen_until"]) for part in loaded]
    else:
        summarising = replace(training, progress=lambda share: work.progress(SUMMARY_SHARE * share))
        summaries = [_summarise(kind, summarising, site_ids)]
    fitting = replace(
        training, progress=lambda share: work.progress(SUMMARY_SHARE + (1 - SUMMARY_SHARE) * share)
    )
    fitting.progress(0)
    trained = kind.train(fitting, [summary.data for summary in summaries])
    data_through = max(trained.data_through, *(summary.data_through for summary in summaries))
    model_id = jobs.new_id()
    marks = {models.SCHEDULED: True} if work.job.payload.get("scheduled") else {}
    row = {
        "id": model_id,
        "tenant_id": work.tenant_id,
        "site_id": site_ids[0] if request.site else None,
        "kind": kind.name,
        "scope": request.scope,
        "version": latest.version + 1 if latest else 1,
        "trained_until": moment_of(data_through) if data_through else None,
        "request": work.job.payload["request"] | marks,
        "settings": training.settings.model_dump(mode="json"),
        "report": trained.report,
        "score": trained.score,
        "holds_samples": trained.holds_samples,
        **work.runtime.saved_models.columns(kind, model_id, trained),
    }
    named = site_ids if request.site else list(trained.site_details)
    return Done(
        model_id=model_id, commit=partial(_store, work, row, trained, latest, moved_in), site_ids=named
    )


def _moved_in(connection: Connection, work: Work) -> date | None:
    """For a site's own model, since when its occupants have been there."""
    site = _request(work).site
    return sites.get(connection, work.tenant_id, site).occupied_since if site else None


def _nothing_to_train_on(request: TrainingRequest) -> InsufficientData:
    among = f" with the tag {request.tag!r}" if request.tag else ""
    if request.attribute:
        return InsufficientData(f"No home{among} has both readings and the attribute {request.attribute!r}.")
    if kind_named(request.kind).scope == Scope.ATTRIBUTE:
        return InsufficientData(
            f"No attribute holds words that enough homes{among} have and some lack. Name one as `attribute`."
        )
    return InsufficientData(f"No site{among} has sent data that {request.kind} can use.")


def _prepare(work: Work, population: int) -> tuple[AnyKind, Training[Any, Any], Version | None]:
    """The kind, what it is given to train with, and the latest version that this one follows."""
    request, registry = _request(work), work.runtime.registry(work.tenant_id)
    kind = kind_named(request.kind)

    def opened(of_kind: AnyKind, version: Version | None) -> AnyModel | None:
        try:
            return registry.saved.open(of_kind, version) if version else None
        except NotFound:  # it was replaced and deleted a moment ago
            raise RetryLater from None
        except Conflict as conflict:
            if conflict.code != "model-signature":  # for which training again is the remedy
                raise
            return None

    with work.runtime.database.read() as connection:
        latest = models.latest(connection, work.tenant_id, kind.name, request.scope)
        active = models.active(connection, work.tenant_id, kind.name, request.scope)
    training = Training(
        source=work.runtime.source(work.tenant_id),
        settings=kind.settings.model_validate(request.settings),
        window=Window(request.start, request.end, kind.training_days, to_present=False),
        appliance_type=request.appliance_type,
        attribute=request.attribute,
        population=population,
        previous=opened(kind, active) or opened(kind, latest),
        latest=opened(kind, latest),
        active=lambda other: opened(other, registry.active_for_tag(other, request.tag)),
        progress=work.progress,
    )
    return kind, training, latest


def _summarise(kind: AnyKind, training: Training[Any, Any], site_ids: Sequence[int]) -> Summary:
    batch = [site for site in training.source.sites(Selection(ids=site_ids)) if site.has_timezone]
    return kind.summarise(
        training, kind.subjects(training.source, batch, training.appliance_type or training.attribute)
    )


def _store(
    work: Work,
    row: dict[str, Any],
    trained: Trained[Any],
    latest: Version | None,
    moved_in: date | None,
    connection: Connection,
) -> None:
    tenant_id, kind, scope = work.tenant_id, row["kind"], row["scope"]
    keys.lock_tenant(connection, tenant_id)
    newest = models.latest(connection, tenant_id, kind, scope)
    # Another training finished first, and may have given the same new cluster id another meaning.
    if (newest and newest.id) != (latest and latest.id):
        raise RetryLater
    if _moved_in(connection, work) != moved_in:  # it has learnt from the people who lived there before
        raise RetryLater
    shapes_id = trained.report.get("shapes_model_id")
    if shapes_id and not models.find(connection, tenant_id, id=shapes_id):  # deleted during the training
        raise RetryLater
    models.add(connection, row, trained.site_details)
    version, active = (
        models.get(connection, tenant_id, row["id"]),
        models.active(connection, tenant_id, kind, scope),
    )
    conclude(connection, work.job, version, active)
    if version.is_scheduled:
        retention.prune(connection, version, work.runtime.settings.retrain_keep)


train = FleetJob(_batches_to_summarise, _fit, share_in_parts=SUMMARY_SHARE)
train_each = FleetJob(_trainings, _count_trainings, parts_stand_alone=True)
