"""The tables. A change here needs a migration."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
    true,
)

from service.clock.calendar import USUAL_WORKING_DAYS, USUAL_WORKING_HOURS

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "ix": "%(table_name)s_by_%(column_0_N_name)s",
        "uq": "%(table_name)s_unique_%(column_0_N_name)s",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
    }
)


class Instant(TypeDecorator[datetime]):
    """A moment in UTC, which SQLite would otherwise hand back with no zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def now() -> datetime:
    return datetime.now(UTC)


def required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def owner(name: str, parent: str, *, nullable: bool = False, **options: Any) -> Column[Any]:
    """A reference to the row that this one is deleted with."""
    return Column(name, ForeignKey(f"{parent}.id", ondelete="CASCADE"), nullable=nullable, **options)


def numbered(name: str, *parts: Any) -> Table:
    """A table with ids that are never used twice."""
    return Table(name, metadata, Column("id", Integer, primary_key=True), *parts, sqlite_autoincrement=True)


def partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where))


def _packed_readings() -> list[Column[Any]]:
    return [
        required("first_start", BigInteger),
        required("last_end", BigInteger),
        required("size", Integer),
        *(
            required(name, LargeBinary)
            for name in ("steps", "durations", "amounts", "estimated", "revised_at")
        ),
    ]


# Facts of the installation as a whole, by name.
installation = Table("installation", metadata, key("name", Text), required("value", Text))

tenants = numbered(
    "tenants",
    required("name", Text, unique=True),
    required("defaults", JSON, server_default="{}"),  # the fields that its new sites get
)

# An upload's parameters, saved under a name.
layouts = Table(
    "layouts",
    metadata,
    owner("tenant_id", "tenants", primary_key=True),
    key("name", Text),
    required("parameters", JSON),
)

api_keys = numbered(
    "api_keys",
    owner("tenant_id", "tenants"),
    required("name", Text),
    required("digest", Text, unique=True),
    required("scopes", JSON),
    required("created_at", Instant, default=now),
    Column("revoked_at", Instant),
)

sites = numbered(
    "sites",
    owner("tenant_id", "tenants"),
    required("name", Text),
    required("timezone", Text, default="UTC"),
    required("has_timezone", Boolean, server_default=true()),  # or else `timezone` is only a placeholder
    Column("kind", Text),
    Column("country", Text),
    Column("subdivision", Text),
    required("tags", JSON, default=[]),
    required("attributes", JSON, default={}),
    Column("occupied_since", Date),
    required("working_hours", JSON, default=USUAL_WORKING_HOURS),
    required("working_days", JSON, default=USUAL_WORKING_DAYS),
    Column("weather_site", Text),
    required("opted_out", Boolean, default=False),
    Column("max_events_per_month", Integer),
    Column("ven_id", Text),
    Column("resource_id", Text),
    UniqueConstraint("tenant_id", "name"),
    partial("sites_by_weather_site", "tenant_id", "weather_site", where="weather_site IS NOT NULL"),
)

# Apart from `sites` because every night's upload rewrites these rows, and narrow rows are cheap to rewrite.
site_states = Table(
    "site_states",
    metadata,
    owner("site_id", "sites", primary_key=True, autoincrement=False),
    required("data_version", BigInteger, default=0),  # of all but the readings in its unfinished day
    # Only readings of the tail that are in its unfinished day start later.
    required("latest_start", BigInteger, default=-1),
    required("history_version", BigInteger, server_default="0"),  # of all but later days and temperatures
)

shelves = Table(
    "shelves",
    metadata,
    owner("tenant_id", "tenants", primary_key=True),
    key("number", Integer),
    required("live_writes", JSON, server_default="[]"),  # for each site, those to an unfinished day
    required("version", BigInteger, server_default="0"),  # rises with any other change to its sites
)

# No foreign key, since checking one under the lock on the site's shelf could deadlock with an erasure.
site_reach = Table(
    "site_reach", metadata, key("site_id", Integer), key("feed", Text), required("day", Integer)
)

presents = Table(
    "presents",
    metadata,
    owner("tenant_id", "tenants", primary_key=True),
    key("feed", Text),
    Column("day", Integer),
    required("version", BigInteger, default=0),
    required("sites_by_day", JSON, default={}),  # `site_reach` counted, so that no upload need read it all
)

site_tags = Table(
    "site_tags", metadata, key("tag", Text), owner("site_id", "sites", primary_key=True, index=True)
)

# Keyed digests of erased names, so that the next feed does not bring a site back.
erased_sites = Table(
    "erased_sites", metadata, owner("tenant_id", "tenants", primary_key=True), key("digest", Text)
)

channels = numbered(
    "channels",
    owner("site_id", "sites"),
    required("feed", Text),  # for the three appliance feeds, `name` is the appliance's
    required("name", Text),
    required("role", Text),
    required("signed", Boolean, default=False),
    required("share", Double, default=1.0),
    Column("part_of", Text),  # the sum that a sub-meter belongs to, in lower case
    Column("measure", Text),
    Column("unit", Text),
    Column("sent_unit", Text),
    Column("resolution", BigInteger),
    Column("rollover", Double),
    UniqueConstraint("site_id", "feed", "name"),
)

appliances = numbered(
    "appliances",
    owner("site_id", "sites"),
    required("name", Text),
    required("type", Text),
    required("observed", JSON, default=[]),
    UniqueConstraint("site_id", "name"),
)

appliance_types = Table(
    "appliance_types",
    metadata,
    owner("tenant_id", "tenants", primary_key=True),
    key("name", Text),
    required("settings", JSON),
)

# `blocks`, `rounds` and `signals` have no foreign key, since checking one costs more than the write.
# The lock on the site's shelf keeps them whole. The packing is in blocks.py.
blocks = Table(
    "blocks",
    metadata,
    key("channel_id", Integer),
    key("day", Integer),
    *_packed_readings(),
)

# The tail. A row holds one small write's readings of one shelf and UTC day, and hides those of earlier rows.
rounds = Table(
    "rounds",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    *(required(name, Integer) for name in ("tenant_id", "shelf", "day", "first_channel", "last_channel")),
    required("channels", LargeBinary),
    *_packed_readings(),
    Index(None, "shelf", "last_end"),
)

signals = Table(
    "signals",
    metadata,
    key("channel_id", Integer),
    key("recorded_at", BigInteger),
    key("name", Text),
    required("value", Text),
    Column("received_at", BigInteger),
)

jobs = Table(
    "jobs",
    metadata,
    key("id", Text),
    owner("tenant_id", "tenants", nullable=True),
    owner("site_id", "sites", nullable=True, index=True),
    owner("parent_id", "jobs", nullable=True),
    required("name", Text),
    required("lane", Text),
    required("payload", JSON),
    required("status", Text, default="queued"),
    required("progress", Double, default=0.0),
    required("attempt", Integer, default=0),
    required("deaths", Integer, default=0),
    required("retries", Integer, default=0),
    required("fanned_out", Boolean, default=False),
    Column("once", Text),  # no two unfinished jobs share it
    required("created_at", Instant, default=now),
    required("run_after", Instant, default=now),
    Column("published_at", Instant),
    Column("lease_until", Instant),  # null while a running job waits for its children
    Column("finished_at", Instant),
    Column("model_id", Text),
    Column("result", JSON(none_as_null=True)),
    Column("error", Text),
    Column("error_code", Text),
    Column("part", LargeBinary),  # what a child hands to its parent
    Index(None, "status", "lane", "run_after"),
    Index(None, "parent_id", "status"),
    Index(None, "tenant_id", "id"),
    partial("jobs_once", "once", where="finished_at IS NULL", unique=True),
)

schedules = Table("schedules", metadata, key("name", Text), required("last_run", Instant))

models = Table(
    "models",
    metadata,
    key("id", Text),
    owner("tenant_id", "tenants"),
    owner("site_id", "sites", nullable=True, index=True),
    required("kind", Text),
    required("scope", Text),  # see `scope_key`; empty for the whole fleet
    required("version", Integer),
    required("active", Boolean, default=False),
    required("created_at", Instant, default=now),
    Column("trained_until", Instant),
    required("request", JSON),
    required("settings", JSON),
    required("report", JSON),
    Column("score", Double),
    required("libraries", JSON),
    required("parameters", LargeBinary),
    required("parameters_signature", Text),
    Column("estimator", LargeBinary),
    Column("estimator_signature", Text),
    required("holds_samples", Boolean),
    required("format_version", Integer, server_default="1"),
    UniqueConstraint("tenant_id", "kind", "scope", "version"),
    partial("models_active", "tenant_id", "kind", "scope", where="active", unique=True),
)

# What a fleet model knows of one site, such as its place on a map, kept where erasing the site finds it.
model_sites = Table(
    "model_sites",
    metadata,
    owner("model_id", "models", primary_key=True),
    owner("site_id", "sites", primary_key=True, index=True),
    required("details", JSON),
)

answers = Table(
    "answers",
    metadata,
    owner("site_id", "sites", primary_key=True),
    key("kind", Text),
    key("scope", Text),
    key("appliance", Text),  # empty for an answer about the site
    required("model_id", Text),
    required("data_version", BigInteger),
    required("present_version", BigInteger, server_default="0"),
    Column("occupied_since", Date),
    required("changed_at", Instant),
    required("refused", Boolean),
    Column("assignment", Text),
    required("body", LargeBinary),
    required("followed_id", Text, server_default=""),  # the model of another kind whose ids it uses
    required("cluster_name", Text, server_default=""),  # what an analyst had called its `assignment`
    required("memo", Text, server_default=""),  # by which its kind can tell that it still holds
)

# What the fleet's list says of each site's quality. It holds as long as an answer from whole days would.
site_quality = Table(
    "site_quality",
    metadata,
    owner("site_id", "sites", primary_key=True, autoincrement=False),
    required("data_version", BigInteger),
    required("present_version", BigInteger),
    required("coverage", Double),
    required("problems", Text),  # each code between commas
    required("body", LargeBinary),
)

changes = Table(
    "changes",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    owner("tenant_id", "tenants"),
    owner("site_id", "sites", index=True),
    *(required(name, Text) for name in ("kind", "tag", "appliance", "cause", "model_id")),
    *(Column(name, Text) for name in ("before", "after", "before_label", "after_label")),
    required("changed_at", Instant),
    Index(None, "tenant_id", "id"),
    Index(None, "tenant_id", "changed_at"),
    sqlite_autoincrement=True,
)
