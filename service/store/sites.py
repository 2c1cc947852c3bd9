"""Sites: the homes and offices of a tenant, and the version of each one's data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from datetime import date
from typing import Any

import numpy as np
import orjson
from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from service.clock.calendar import USUAL_WORKING_DAYS, USUAL_WORKING_HOURS, Calendar, WorkingHours
from service.errors import Conflict, InvalidInput, NotFound
from service.store import defaults, keys, shelves
from service.store.bulk import Query, among, insert_new, statement
from service.store.site_states import SiteStates
from service.store.tables import (
    appliances,
    channels,
    models,
    site_states,
    site_tags,
    sites,
)
from service.store.tables import shelves as shelf_rows

MAX_ATTRIBUTE_BYTES = 64 * 1024
NO_ZONE = {"timezone": "UTC", "has_timezone": False}


class SiteErased(Conflict):
    code = "site-erased"

    def __init__(self) -> None:
        super().__init__("A site was erased while this ran. Nothing was stored, so ask again.")


@dataclass(frozen=True, slots=True)
class Site:
    id: int
    name: str
    timezone: str = "UTC"
    kind: str | None = None
    country: str | None = None
    subdivision: str | None = None
    tags: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    occupied_since: date | None = None
    working_hours: Sequence[int] = USUAL_WORKING_HOURS
    working_days: Sequence[int] = USUAL_WORKING_DAYS
    weather_site: str | None = None
    opted_out: bool = False
    max_events_per_month: int | None = None
    ven_id: str | None = None
    resource_id: str | None = None
    has_timezone: bool = True  # or else `timezone` is only a placeholder
    data_version: int = 0
    days_version: int = 0  # as `data_version`, but readings in its unfinished day leave it alone
    history_version: int = 0  # and this one is also left alone by later days, and by temperatures

    @property
    def calendar(self) -> Calendar:
        hours = WorkingHours(*self.working_hours)
        return Calendar(self.timezone, self.country, self.subdivision, tuple(self.working_days), hours)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which of a tenant's sites are meant. Conditions that are given must all hold."""

    ids: Sequence[int] | None = None
    names: Sequence[str] | None = None
    tag: str | None = None
    kind: str | None = None
    may_be: str | None = None  # of this kind, or of none stated
    feeds: Sequence[str] | None = None  # has sent data through one of these
    appliance_type: str | None = None
    search: str | None = None
    timezone: str | None = None
    has_timezone: bool | None = None
    after: str | None = None  # in the order of names

    def conditions(self, connection: Connection, tenant_id: int) -> list[ColumnElement[bool]]:
        where = [sites.c.tenant_id == tenant_id]
        if self.ids is not None:
            where.append(among(connection, sites.c.id, self.ids))
        if self.names is not None:
            where.append(among(connection, sites.c.name, self.names))
        if self.tag is not None:
            where.append(exists().where(site_tags.c.site_id == sites.c.id, site_tags.c.tag == self.tag))
        if self.kind is not None:
            where.append(sites.c.kind == self.kind)
        if self.may_be is not None:
            # Not by COALESCE, which PostgreSQL expects to match so few that each page would sort the fleet.
            where.append(sites.c.kind.is_(None) | (sites.c.kind == self.may_be))
        if self.feeds is not None:
            where.append(exists().where(channels.c.site_id == sites.c.id, channels.c.feed.in_(self.feeds)))
        if self.appliance_type is not None:
            of_type = appliances.c.type == self.appliance_type
            where.append(exists().where(appliances.c.site_id == sites.c.id, of_type))
        if self.search:
            where.append(sites.c.name.icontains(self.search, autoescape=True))
        if self.timezone is not None:
            where.append((sites.c.timezone == self.timezone) & sites.c.has_timezone)
        if self.has_timezone is not None:
            where.append(sites.c.has_timezone == self.has_timezone)
        if self.after is not None:
            where.append(sites.c.name > self.after)
        return where


WITH_VERSIONS = sites.join(site_states).join(shelf_rows, shelves.OF_SITE)


def data_version(connection: Connection, *, whole_days: bool = False) -> ColumnElement[int]:
    """Of a site in WITH_VERSIONS."""
    return (
        site_states.c.data_version
        if whole_days
        else site_states.c.data_version + shelves.live_writes(connection)
    )


@statement
def _all_sites(connection: Connection) -> Query:
    versions = (
        data_version(connection).label("data_version"),
        site_states.c.data_version.label("days_version"),
        site_states.c.history_version,
    )
    return select(*(sites.c[column.name] for column in fields(Site)[:-3]), *versions).select_from(
        WITH_VERSIONS
    )


@statement
def _named_site(connection: Connection) -> Query:
    return _all_sites(connection).where(
        sites.c.tenant_id == bindparam("tenant"), sites.c.name == bindparam("site")
    )


def find(connection: Connection, tenant_id: int, which: Selection, limit: int | None = None) -> list[Site]:
    """Sites in the order of their names."""
    query = _all_sites(connection).where(*which.conditions(connection, tenant_id))
    return [Site(*row) for row in connection.execute(query.order_by(sites.c.name).limit(limit)).all()]


def find_ids(connection: Connection, tenant_id: int, which: Selection, limit: int | None = None) -> list[int]:
    """In the order of their names."""
    query = select(sites.c.id).where(*which.conditions(connection, tenant_id)).order_by(sites.c.name)
    return list(connection.scalars(query.limit(limit)).all())


def find_names(connection: Connection, tenant_id: int, which: Selection) -> tuple[list[int], list[str]]:
    """As `find_ids`, with the names beside them."""
    query = select(sites.c.id, sites.c.name).where(*which.conditions(connection, tenant_id))
    rows = connection.execute(query.order_by(sites.c.name)).all()
    return [site_id for site_id, _ in rows], [name for _, name in rows]


def attributes_of(
    connection: Connection, tenant_id: int, which: Selection
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each site's id and attributes, a few thousand at a time."""
    query = select(sites.c.id, sites.c.attributes).where(*which.conditions(connection, tenant_id))
    query, last_id = query.order_by(sites.c.id).limit(5000), 0
    while rows := connection.execute(query.where(sites.c.id > last_id)).all():
        yield from ((site_id, attributes) for site_id, attributes in rows)
        last_id = rows[-1].id


def count(connection: Connection, tenant_id: int, which: Selection) -> int:
    return connection.execute(
        select(func.count()).where(*which.conditions(connection, tenant_id))
    ).scalar_one()


def get(connection: Connection, tenant_id: int, name: str) -> Site:
    row = connection.execute(_named_site(connection), {"tenant": tenant_id, "site": name}).first()
    if row is None:
        raise NotFound(f"There is no site {name!r}.")
    return Site(*row)


def create(connection: Connection, tenant_id: int, zones: dict[str, str | None]) -> int:
    """Add the sites that are new, with these zones and else the tenant's defaults, and say how many."""
    if not zones:
        return 0
    usual = defaults.get(connection, tenant_id)
    blank = {"tenant_id": tenant_id, **dict.fromkeys(usual), **NO_ZONE}
    rows = [
        blank | _with_zone(defaults.for_site(usual, name, {})) | _with_zone({"name": name, "timezone": zone})
        for name, zone in sorted(zones.items())
    ]
    insert_new(connection, sites, rows)
    named = Selection(names=list(zones)).conditions(connection, tenant_id)
    stateless = ~exists().where(site_states.c.site_id == sites.c.id)
    states = insert(site_states).from_select(["site_id"], select(sites.c.id).where(*named, stateless))
    created = connection.scalars(states.returning(site_states.c.site_id)).all()
    shelves.create(connection, tenant_id, np.array(created, np.int64))
    return len(created)


def ids_of(connection: Connection, tenant_id: int, names: Sequence[str]) -> dict[str, int]:
    named = Selection(names=names).conditions(connection, tenant_id)
    return dict(connection.execute(select(sites.c.name, sites.c.id).where(*named)).all())


def _with_zone(stated: dict[str, Any]) -> dict[str, Any]:
    """The columns for stated fields. A null zone states nothing."""
    if stated.get("timezone"):
        return stated | {"has_timezone": True}
    return {name: value for name, value in stated.items() if name != "timezone"}


def _merged_attributes(site: str, stored: dict[str, Any], stated: dict[str, Any]) -> dict[str, Any]:
    merged = {
        key: value for key, value in (stored | stated).items() if value is not None or key not in stated
    }
    if len(orjson.dumps(merged)) > MAX_ATTRIBUTE_BYTES:
        raise InvalidInput(
            f"Site {site!r}: its attributes may take up to {MAX_ATTRIBUTE_BYTES} bytes as JSON."
        )
    return merged


def set_first_zones(connection: Connection, zones: dict[int, str]) -> None:
    """Give zones to sites that have none, by id."""
    if zones:
        zoneless = update(sites).where(sites.c.id == bindparam("changed"), ~sites.c.has_timezone)
        rows = [_with_zone({"changed": site_id, "timezone": zones[site_id]}) for site_id in sorted(zones)]
        connection.execute(zoneless, rows)


def describe(
    connection: Connection, tenant_id: int, described: dict[str, dict[str, Any]], *, replacing: bool = False
) -> int:
    """Create sites or change the stated fields, and say how many were new.

    Attributes merge by key, and null removes one. When `replacing`, no stored attribute is kept.
    """
    named = Selection(names=list(described))
    new = create(connection, tenant_id, dict.fromkeys(described))
    query = _all_sites(connection).where(*named.conditions(connection, tenant_id)).order_by(sites.c.id)
    changes: dict[int, dict[str, Any]] = {}
    newly_occupied = []
    for row in connection.execute(query.with_for_update(key_share=True, of=sites)):
        stored = row._asdict()
        wanted = stored | _with_zone(described[row.name])
        if "attributes" in described[row.name]:
            kept = {} if replacing else row.attributes
            wanted["attributes"] = _merged_attributes(row.name, kept, wanted["attributes"])
        if wanted != stored:
            changes[row.id] = {name: wanted[name] for name in sites.c.keys() if name in wanted}  # noqa: SIM118
            if (wanted["occupied_since"] or date.min) > (row.occupied_since or date.min):
                newly_occupied.append(row.id)
    if changes:
        rows = [{"changed": wanted.pop("id"), **wanted} for wanted in changes.values()]
        connection.execute(update(sites).where(sites.c.id == bindparam("changed")), rows)
        connection.execute(delete(site_tags).where(among(connection, site_tags.c.site_id, list(changes))))
        tags = [{"tag": tag, "site_id": row["changed"]} for row in rows for tag in row["tags"]]
        insert_new(connection, site_tags, tags)
        touch(connection, list(changes))
    if newly_occupied:
        # A site's own models describe the people who lived there before. One may be being stored right now.
        keys.lock_tenant(connection, tenant_id)
        inherited = among(connection, models.c.site_id, newly_occupied), models.c.active
        connection.execute(update(models).where(*inherited).values(active=False))
    return new


def hold_existing(connection: Connection, site_ids: Sequence[int]) -> set[int]:
    """Keep sites from being erased, so that rows may refer to them. It comes before any other lock."""
    if not site_ids:
        return set()
    query = select(sites.c.id).where(among(connection, sites.c.id, site_ids)).order_by(sites.c.id)
    return set(connection.scalars(query.with_for_update(read=True, key_share=True)).all())


def hold(connection: Connection, site_ids: Sequence[int]) -> None:
    """As `hold_existing`, for a change that needs them all."""
    if not hold_existing(connection, site_ids).issuperset(site_ids):
        raise SiteErased


def lock_rows(connection: Connection, site_ids: Sequence[int]) -> set[int]:
    """Keep sites from being changed or erased until the commit, and say which still exist."""
    query = select(sites.c.id).where(among(connection, sites.c.id, site_ids)).order_by(sites.c.id)
    return set(connection.scalars(query.with_for_update(key_share=True)))


def touch(connection: Connection, site_ids: Sequence[int]) -> None:
    """Lock one tenant's sites and raise their data version, for a change that adds no readings."""
    owner = select(sites.c.tenant_id).where(among(connection, sites.c.id, site_ids)).limit(1)
    if tenant_id := connection.scalar(owner):
        SiteStates.locked(connection, tenant_id, np.unique(site_ids)).touch()


def touch_with_weather_users(connection: Connection, tenant_id: int, site: Site) -> None:
    """As `touch`, for a site and those that take their weather from it."""
    touch(connection, [site.id, *weather_users(connection, tenant_id, [site.name])])


def weather_users(
    connection: Connection, tenant_id: int, weather_sites: Sequence[str]
) -> dict[int, str | None]:
    """The zone of each, by its id."""
    using = among(connection, sites.c.weather_site, weather_sites)
    query = select(sites.c.id, sites.c.timezone).where(sites.c.tenant_id == tenant_id, using)
    return dict(connection.execute(query).all())
