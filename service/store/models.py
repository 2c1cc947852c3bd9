"""Model versions: immutable, with one active for each kind and scope."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, delete, insert, select, update

from service.errors import NotFound
from service.store.bulk import among, insert_new
from service.store.event_tables import events
from service.store.keys import lock_tenant
from service.store.tables import model_sites, models, sites

# Marks that a version's `request` holds beside what was asked for.
SCHEDULED, DELETED = "scheduled", "deleted"
PARTS_AT_ONCE = 10  # one may be large

_NOT_DELETED = models.c.request[DELETED].as_boolean().is_(None)


@dataclass(frozen=True, slots=True)
class Version:
    """All of a model but its bulk: the report, the parameters and the estimator."""

    id: str
    tenant_id: int
    site_id: int | None
    kind: str
    scope: str
    version: int
    active: bool
    created_at: datetime
    trained_until: datetime | None
    request: dict[str, Any]
    settings: dict[str, Any]
    score: float | None
    libraries: dict[str, str]
    format_version: int
    has_estimator: bool

    @property
    def is_scheduled(self) -> bool:
        return SCHEDULED in self.request


class SignedPart(NamedTuple):
    name: str  # "parameters" or "estimator"
    model_id: str
    content: bytes
    signature: str


VERSIONS: Select[*tuple[Any, ...]] = select(
    *(models.c[column.name] for column in fields(Version)[:-1]), models.c.estimator.is_not(None)
)


def find(
    connection: Connection,
    tenant_id: int,
    *,
    scopes: Sequence[str] | None = None,
    requested: dict[str, str] | None = None,
    trained_by: datetime | None = None,
    before: str | None = None,
    limit: int | None = None,
    **equal: Any,
) -> list[Version]:
    """Newest first. `requested` has fields of the training's request, such as its `tag`."""
    query = VERSIONS.filter_by(tenant_id=tenant_id, **equal)
    if not equal.get("active"):
        query = query.where(_NOT_DELETED)
    for name, value in (requested or {}).items():
        query = query.where(models.c.request[name].as_string() == value)
    if scopes is not None:
        query = query.where(among(connection, models.c.scope, scopes))
    if trained_by:
        query = query.where(models.c.trained_until <= trained_by)
    if before:
        query = query.where(models.c.id < before)
    return [Version(*row) for row in connection.execute(query.order_by(models.c.id.desc()).limit(limit))]


def get(connection: Connection, tenant_id: int, model_id: str) -> Version:
    versions = find(connection, tenant_id, id=model_id)
    if not versions:
        raise NotFound(f"There is no model {model_id!r}.")
    return versions[0]


def bulk(connection: Connection, model_id: str, *columns: str) -> tuple[Any, ...]:
    row = connection.execute(select(*models.c[*columns]).where(models.c.id == model_id)).first()
    if row is None:
        raise NotFound(f"There is no model {model_id!r}.")
    return tuple(row)


def _siblings(tenant_id: int, kind: str, scope: str) -> ColumnElement[bool]:
    return (models.c.tenant_id == tenant_id) & (models.c.kind == kind) & (models.c.scope == scope)


def latest(connection: Connection, tenant_id: int, kind: str, scope: str) -> Version | None:
    """Even if it has been deleted, since it knows which version numbers and cluster ids are taken."""
    query = VERSIONS.where(_siblings(tenant_id, kind, scope)).order_by(models.c.version.desc())
    row = connection.execute(query.limit(1)).first()
    return Version(*row) if row else None


def active(connection: Connection, tenant_id: int, kind: str, scope: str) -> Version | None:
    row = connection.execute(VERSIONS.where(_siblings(tenant_id, kind, scope), models.c.active)).first()
    return Version(*row) if row else None


def inactive_among(connection: Connection, model_ids: Sequence[str]) -> set[str]:
    return set(
        connection.scalars(
            select(models.c.id).where(among(connection, models.c.id, model_ids), ~models.c.active)
        )
    )


def add(connection: Connection, row: dict[str, Any], site_details: dict[int, Any]) -> None:
    """Store a version, under the tenant's lock. Its sites must be held."""
    siblings = _siblings(row["tenant_id"], row["kind"], row["scope"])
    connection.execute(delete(models).where(siblings, ~_NOT_DELETED))
    connection.execute(insert(models).values(row))
    rows = [{"model_id": row["id"], "site_id": site, "details": site_details[site]} for site in site_details]
    insert_new(connection, model_sites, rows)


def activate(connection: Connection, version: Version) -> None:
    lock_tenant(connection, version.tenant_id)
    get(connection, version.tenant_id, version.id)  # it may have been deleted while we waited for the lock
    siblings = _siblings(version.tenant_id, version.kind, version.scope)
    connection.execute(update(models).where(siblings, models.c.active).values(active=False))
    connection.execute(update(models).where(models.c.id == version.id).values(active=True))


def remove(connection: Connection, version: Version) -> None:
    """Under the tenant's lock. The latest version's parameters stay, unseen, until another follows it."""
    newest = latest(connection, version.tenant_id, version.kind, version.scope)
    if newest and newest.id != version.id:
        connection.execute(delete(models).filter_by(id=version.id))
        return
    emptied = {"request": version.request | {DELETED: True}, "report": {}, "estimator": None}
    connection.execute(update(models).filter_by(id=version.id).values(emptied))
    connection.execute(delete(model_sites).filter_by(model_id=version.id))


def shapes_in_use(connection: Connection, tenant_id: int, kind: str) -> dict[str, str]:
    """By the id of a load-shapes model, that of a `kind` model whose answers name it."""
    shapes_id = models.c.report["shapes_model_id"].as_string()
    query = select(shapes_id, models.c.id).filter_by(tenant_id=tenant_id, kind=kind)
    return dict(connection.execute(query.order_by(models.c.id)).all())


def event_starts(connection: Connection, tenant_id: int) -> list[int]:
    """The moments for which an earlier model may be asked for a baseline."""
    return list(connection.scalars(select(events.c.start).filter_by(tenant_id=tenant_id)))


def signed_parts(connection: Connection, name: str) -> Iterator[SignedPart]:
    """Of all tenants."""
    query = select(*models.c["id", name, f"{name}_signature"]).where(models.c[name].is_not(None))
    query, last_id = query.order_by(models.c.id).limit(PARTS_AT_ONCE), ""
    while rows := connection.execute(query.where(models.c.id > last_id)).all():
        yield from (SignedPart(name, *row) for row in rows)
        last_id = rows[-1].id


def set_signature(connection: Connection, part: SignedPart, signature: str) -> None:
    connection.execute(
        update(models).filter_by(id=part.model_id).values({f"{part.name}_signature": signature})
    )


def drop_estimators(connection: Connection, model_ids: Sequence[str]) -> None:
    connection.execute(update(models).where(among(connection, models.c.id, model_ids)).values(estimator=None))


def site_details(
    connection: Connection,
    model_id: str,
    *,
    site_ids: Sequence[int] | None = None,
    after: str | None = None,
    limit: int | None = None,
) -> dict[str, Any]:
    """What a model knows of each site, in the order of their names."""
    query = select(sites.c.name, model_sites.c.details).join_from(model_sites, sites)
    query = query.where(model_sites.c.model_id == model_id)
    if site_ids is not None:
        query = query.where(among(connection, sites.c.id, site_ids))
    if after is not None:
        query = query.where(sites.c.name > after)
    return dict(connection.execute(query.order_by(sites.c.name).limit(limit)).all())


def drop_samples(connection: Connection, site_id: int) -> list[Version]:
    """Delete the estimators that hold samples of a site, and give the versions that lost one."""
    trained_on = models.c.id.in_(select(model_sites.c.model_id).where(model_sites.c.site_id == site_id))
    dropping = update(models).where(trained_on, models.c.holds_samples).values(estimator=None)
    return [Version(*row) for row in connection.execute(dropping.returning(*VERSIONS.selected_columns))]
