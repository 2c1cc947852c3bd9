"""The initial schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "blocks",
        sa.Column("channel_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("day", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("first_start", sa.BigInteger(), nullable=False),
        sa.Column("last_end", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("steps", sa.LargeBinary(), nullable=False),
        sa.Column("durations", sa.LargeBinary(), nullable=False),
        sa.Column("amounts", sa.LargeBinary(), nullable=False),
        sa.Column("estimated", sa.LargeBinary(), nullable=False),
        sa.Column("revised_at", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("channel_id", "day", name="blocks_pk"),
    )
    op.create_table(
        "schedules",
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("last_run", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name", name="schedules_pk"),
    )
    op.create_table(
        "signals",
        sa.Column("channel_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recorded_at", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("received_at", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("channel_id", "recorded_at", "name", name="signals_pk"),
    )
    op.create_table(
        "tail",
        sa.Column("channel_id", sa.Integer(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("duration", sa.BigInteger(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("revised_at", sa.BigInteger(), nullable=False),
        sa.Column("data_version", sa.BigInteger(), nullable=False),
        sa.Column("estimated", sa.Boolean(), nullable=False),
    )
    op.create_index("tail_by_channel_id", "tail", ["channel_id"])
    op.create_table(
        "tenants",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="tenants_pk"),
        sa.UniqueConstraint("name", name="tenants_unique_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "addresses",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("tenant_id", sa.Integer(), nullable=False),
        sa.Column("topics", sa.JSON(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["tenant_id"], ["tenants.id"], name="addresses_tenant_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="addresses_pk"),
        sqlite_autoincrement=True,
    )
    op.create_index("addresses_by_tenant_id", "addresses", ["tenant_id"])
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("tenant_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("scopes", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["tenant_id"], ["tenants.id"], name="api_keys_tenant_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="api_keys_pk"),
        sa.UniqueConstraint("digest", name="api_keys_unique_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "appliance_types",
        sa.Column("tenant_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["tenant_id"], ["tenants.id"], name="appliance_types_tenant_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("tenant_id", "name", name="appliance_types_pk"),
    )
    op.create_table(
        "erased_sites",
        sa.Column("tenant_id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["tenant_id"], ["tenants.id"], name="erased_sites_tenant_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("tenant_id", "digest", name="erased_sites_pk"),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("tenant_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("duration", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["tenant_id"], ["tenants.id"], name="events_tenant_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="events_pk"),
        sa.UniqueConstraint("tenant_id", "name", name="events_unique_tenant_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sites",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("tenant_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=True),
        sa.Column("country", sa.Text(), nullable=True),
        sa.Column("subdivision", sa.Text(), nullable=True),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("attributes", sa.JSON(), nullable=False),
        sa.Column("occupied_since", sa.Date(), nullable=True),
        sa.Column("working_hours", sa.JSON(), nullable=False),
        sa.Column("working_days", sa.JSON(), nullable=False),
        sa.Column("weather_site", sa.Text(), nullable=True),
        sa.Column("opted_out", sa.Boolean(), nullable=False),
        sa.Column("max_events_per_month", sa.Integer(), nullable=True),
        sa.Column("ven_id", sa.Text(), nullable=True),
        sa.Column("resource_id", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="sites_tenant_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="sites_pk"),
        sa.UniqueConstraint("tenant_id", "name", name="sites_unique_tenant_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "sites_by_weather_site",
        "sites",
        ["tenant_id", "weather_site"],
        postgresql_where=sa.text("weather_site IS NOT NULL"),
        sqlite_where=sa.text("weather_site IS NOT NULL"),
    )
    op.create_table(
        "answers",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("scope", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("appliance", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("data_version", sa.BigInteger(), nullable=False),
        sa.Column("changed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("refused", sa.Boolean(), nullable=False),
        sa.Column("assignment", sa.Text(), nullable=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="answers_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("site_id", "kind", "scope", "appliance", name="answers_pk"),
    )
    op.create_table(
        "appliances",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("observed", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="appliances_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="appliances_pk"),
        sa.UniqueConstraint("site_id", "name", name="appliances_unique_site_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "channels",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("feed", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("signed", sa.Boolean(), nullable=False),
        sa.Column("share", sa.Double(), nullable=False),
        sa.Column("measure", sa.Text(), nullable=True),
        sa.Column("unit", sa.Text(), nullable=True),
        sa.Column("sent_unit", sa.Text(), nullable=True),
        sa.Column("resolution", sa.BigInteger(), nullable=True),
        sa.Column("rollover", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="channels_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="channels_pk"),
        sa.UniqueConstraint("site_id", "feed", "name", name="channels_unique_site_id_feed_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "event_sites",
        sa.Column("event_id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("control", sa.Boolean(), nullable=False),
        sa.Column("withheld", sa.Text(), nullable=True),
        sa.Column("baseline_kwh", sa.Double(), nullable=True),
        sa.Column("reduction_kwh", sa.Double(), nullable=True),
        sa.Column("measured_version", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["event_id"], ["events.id"], name="event_sites_event_id_fk", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="event_sites_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("event_id", "site_id", name="event_sites_pk"),
    )
    op.create_index("event_sites_by_site_id", "event_sites", ["site_id"])
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Integer(), nullable=True),
        sa.Column("site_id", sa.Integer(), nullable=True),
        sa.Column("parent_id", sa.Text(), nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("payload", sa.JSON(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("deaths", sa.Integer(), nullable=False),
        sa.Column("retries", sa.Integer(), nullable=False),
        sa.Column("fanned_out", sa.Boolean(), nullable=False),
        sa.Column("once", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("run_after", sa.DateTime(timezone=True), nullable=False),
        sa.Column("published_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("lease_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("model_id", sa.Text(), nullable=True),
        sa.Column("result", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("error_code", sa.Text(), nullable=True),
        sa.Column("part", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["parent_id"], ["jobs.id"], name="jobs_parent_id_fk", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="jobs_site_id_fk", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["tenant_id"], ["tenants.id"], name="jobs_tenant_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="jobs_pk"),
    )
    op.create_index("jobs_by_parent_id_status", "jobs", ["parent_id", "status"])
    op.create_index("jobs_by_site_id", "jobs", ["site_id"])
    op.create_index("jobs_by_status_lane_run_after", "jobs", ["status", "lane", "run_after"])
    op.create_index("jobs_by_tenant_id_id", "jobs", ["tenant_id", "id"])
    op.create_index(
        "jobs_once",
        "jobs",
        ["once"],
        unique=True,
        postgresql_where=sa.text("finished_at IS NULL"),
        sqlite_where=sa.text("finished_at IS NULL"),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("tenant_id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("trained_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("libraries", sa.JSON(), nullable=False),
        sa.Column("parameters", sa.LargeBinary(), nullable=False),
        sa.Column("parameters_signature", sa.Text(), nullable=False),
        sa.Column("estimator", sa.LargeBinary(), nullable=True),
        sa.Column("estimator_signature", sa.Text(), nullable=True),
        sa.Column("holds_samples", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="models_site_id_fk", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["tenant_id"], ["tenants.id"], name="models_tenant_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="models_pk"),
        sa.UniqueConstraint(
            "tenant_id", "kind", "scope", "version", name="models_unique_tenant_id_kind_scope_version"
        ),
    )
    op.create_index(
        "models_active",
        "models",
        ["tenant_id", "kind", "scope"],
        unique=True,
        postgresql_where=sa.text("active"),
        sqlite_where=sa.text("active"),
    )
    op.create_index("models_by_site_id", "models", ["site_id"])
    op.create_table(
        "outbox",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("address_id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=True),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["address_id"], ["addresses.id"], name="outbox_address_id_fk", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="outbox_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="outbox_pk"),
    )
    op.create_index("outbox_by_address_id_attempts_id", "outbox", ["address_id", "attempts", "id"])
    op.create_index("outbox_by_site_id", "outbox", ["site_id"])
    op.create_table(
        "site_states",
        sa.Column("site_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("data_version", sa.BigInteger(), nullable=False),
        sa.Column("latest_start", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="site_states_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("site_id", name="site_states_pk"),
    )
    op.create_table(
        "site_tags",
        sa.Column("tag", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="site_tags_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("tag", "site_id", name="site_tags_pk"),
    )
    op.create_index("site_tags_by_site_id", "site_tags", ["site_id"])
    op.create_table(
        "model_sites",
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name="model_sites_model_id_fk", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="model_sites_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("model_id", "site_id", name="model_sites_pk"),
    )
    op.create_index("model_sites_by_site_id", "model_sites", ["site_id"])
    if op.get_bind().dialect.name == "postgresql":
        # Room on each page for a row's next version, so that an upload touches no index.
        op.execute("ALTER TABLE site_states SET (fillfactor = 40)")
