"""Connections and transactions, alike on SQLite and PostgreSQL."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import orjson
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from service.cancellation import raise_if_abandoned
from service.errors import Conflict, InvalidInput
from service.files import DATABASE_FILE
from service.settings import LOCK_TIMEOUT, Settings
from service.store import data_folder
from service.store.outages import Outage, outage_of

__all__ = ["Connection", "Database"]

INSTALLATION_LOCK = 0x10AD1E45  # every writer shares it, and one that must be alone takes it whole
LONG_LIST = 100  # characters
CONNECT_SECONDS = 5
BRIEF_WAIT_MS = 2000  # for a row, by a writer that has been told not to wait
BRIEF_SQLITE_WAIT_MS = 500  # shorter, since there one long upload holds up every such writer
FIRST_REVISION = "0001"
SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
    f"journal_size_limit = {2**26}",
)


def to_json(value: Any) -> bytes:
    """JSON that takes NumPy values, and writes NaN as null."""
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_UTC_Z
    return orjson.dumps(value, default=lambda array: array.tolist(), option=options)


class Database:
    def __init__(self, url: str | Path, lock_timeout: timedelta = LOCK_TIMEOUT) -> None:
        address = URL.create("sqlite", database=str(url)) if isinstance(url, Path) else _parsed(url)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        self._patience_ms = lock_timeout // timedelta(milliseconds=1)
        self.engine = self._engine(address, pool_size=10, max_overflow=20)
        # Requests that use up the pool must not make the process look dead.
        self._probe = self._engine(
            address, pool_size=1, max_overflow=2, pool_timeout=CONNECT_SECONDS, pool_pre_ping=True
        )
        # Runs first in each transaction, and raises if this process may no longer write.
        self.guard: Callable[[Connection], None] = lambda _: None

    def _engine(self, address: URL, **pool: Any) -> Engine:
        timeout = {"connect_timeout": address.query.get("connect_timeout", CONNECT_SECONDS)}
        engine = create_engine(
            address if self.is_sqlite else address.set(drivername="postgresql+psycopg"),
            # Reads then cost one round trip each, and `write` says where a transaction begins.
            isolation_level="AUTOCOMMIT",
            connect_args={"timeout": self._patience_ms / 1000} if self.is_sqlite else timeout,
            json_serializer=lambda value: to_json(value).decode(),
            json_deserializer=orjson.loads,
            hide_parameters=True,
            **pool,
        )
        event.listen(engine, "connect", _configure_sqlite if self.is_sqlite else _configure_postgresql)
        if not self.is_sqlite:
            event.listen(engine, "do_execute", _execute_on_postgresql)
        return engine

    @classmethod
    def of(cls, settings: Settings) -> Self:
        if settings.database_url:
            return cls(settings.database_url.get_secret_value(), settings.lock_timeout)
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        data_folder.take_into_use(settings.data_dir)
        path = settings.data_dir.resolve() / DATABASE_FILE
        if not path.exists():  # opening a file that this process already uses would drop SQLite's locks
            path.touch(mode=0o600)
        database = cls(path, settings.lock_timeout)
        with database.read() as connection:
            if revision_of(connection) == FIRST_REVISION and not holds_data(connection):
                raise Conflict(
                    f"{path} has tables but no data, as when a backup or a restore by release 0.1.0 did not "
                    "finish. Use another backup, or a new folder."
                )
        return database

    def close(self) -> None:
        self.engine.dispose()
        self._probe.dispose()

    @contextmanager
    def _connect(self, engine: Engine, *, log_outage: bool = True) -> Iterator[Connection]:
        trouble = engine.dialect.loaded_dbapi.OperationalError
        try:
            with engine.connect() as connection:
                yield connection
        except (DBAPIError, PoolTimeout, trouble) as error:
            cause = getattr(error, "orig", error)
            if not isinstance(cause, (trouble, PoolTimeout)):
                raise
            outage = outage_of(cause, engine.url.password)
            if log_outage:
                outage.log()
            raise outage from error

    @contextmanager
    def read(self) -> Iterator[Connection]:
        raise_if_abandoned()
        with self._connect(self.engine) as connection:
            yield connection

    @contextmanager
    def write(self, *, wait: bool = True, alone: bool = False) -> Iterator[Connection]:
        """One transaction, which is Unavailable if another holds a lock for too long.

        Without `wait` it waits only briefly. With `alone` no other writer runs, as always on SQLite.
        """
        with self._connect(self.engine, log_outage=wait) as connection:
            if self.is_sqlite:
                self._begin_on_sqlite(connection, wait)
            else:
                self._begin_on_postgresql(connection, wait, alone)
            self._check_guard(connection)
            yield connection
            connection.exec_driver_sql("COMMIT")

    def _begin_on_sqlite(self, connection: Connection, wait: bool) -> None:
        milliseconds = self._patience_ms if wait else BRIEF_SQLITE_WAIT_MS
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {milliseconds}")
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {self._patience_ms}")

    def _begin_on_postgresql(self, connection: Connection, wait: bool, alone: bool) -> None:
        # All of it ends with the transaction, after which PgBouncer may hand the session to someone else.
        statements = ["BEGIN"]
        if not wait or "lock_timeout" not in connection.info["set_by_url"]:
            statements.append(f"SET LOCAL lock_timeout = {self._patience_ms if wait else BRIEF_WAIT_MS}")
        statements.append(f"SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({INSTALLATION_LOCK})")
        connection.exec_driver_sql("; ".join(statements))

    def _check_guard(self, connection: Connection) -> None:
        try:
            self.guard(connection)
        except Outage as outage:
            outage.log()
            raise

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """For many reads that must see one moment, while others go on writing."""
        with self.read() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def migrate(self, revision: str = "head") -> None:
        """Bring the tables up to date. Replicas that start together take turns."""
        from alembic.script import ScriptDirectory

        with self.read() as connection:
            if revision_of(connection) == ScriptDirectory.from_config(_alembic()).get_current_head():
                return  # so a replica that starts holds up no writer
        with self.write(alone=True) as connection:
            migrate_within(connection, revision)

    def flush_log(self) -> None:
        """Move SQLite's write-ahead log into its file, so that it keeps no copy of what was erased."""
        if self.is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def ping(self) -> None:
        """Raises Unavailable unless the database answers, and this process may write to it."""
        with self._connect(self._probe) as connection:
            connection.exec_driver_sql("SELECT version_num FROM alembic_version")
            self._check_guard(connection)


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def holds_data(connection: Connection) -> bool:
    """All data belongs to a tenant, and the first start creates one."""
    return bool(
        revision_of(connection) and connection.exec_driver_sql("SELECT 1 FROM tenants LIMIT 1").scalar()
    )


def migrate_within(connection: Connection, revision: str = "head") -> None:
    """In a transaction that writes alone."""
    from alembic import command
    from alembic.script import ScriptDirectory

    config = _alembic()
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if {revision, revision_of(connection)} - known - {"head", None}:
        raise Conflict("This database was written by a later release of Loadlens. Upgrade this one.")
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def _alembic() -> Any:
    from alembic.config import Config

    import migrations

    config = Config()
    config.set_main_option("script_location", str(Path(migrations.__file__).parent).replace("%", "%%"))
    return config


def _parsed(url: str) -> URL:
    """No error may quote the URL, since a badly written password can end up in any part of it."""
    malformed = InvalidInput(
        "LOADLENS_DATABASE_URL must be like postgresql://user:password@host/database. "
        "In a password, write @ as %40."
    )
    try:
        address = make_url(url)
    except (ArgumentError, ValueError):
        raise malformed from None
    if address.password and "@" in f"{address.host}{address.database}":
        raise malformed
    return address


def _configure_sqlite(connection: Any, _: Any) -> None:
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _configure_postgresql(connection: Any, record: Any) -> None:
    """By statements, since PgBouncer refuses the `options` parameter, and that one is the URL's to set."""
    from psycopg.types.string import BytesBinaryDumper

    # COPY finds a dumper by the column's type, and for bytes the one that it would find is written in Python.
    connection.adapters.register_dumper(bytes, BytesBinaryDumper)
    query = "SELECT pg_backend_pid(), array(SELECT name FROM pg_settings WHERE source = 'client')"
    server_process, record.info["set_by_url"] = connection.execute(query).fetchone()
    # A pooler announces a process id that it made up, and may change our session between statements.
    if server_process != connection.info.backend_pid:
        connection.prepare_threshold = None
    # Compiling a plan costs PostgreSQL more than any of our queries takes to run.
    if "jit" not in record.info["set_by_url"]:
        connection.execute("SET jit = off")
    connection.commit()


def _execute_on_postgresql(cursor: Any, statement: str, parameters: Any, context: Any) -> bool:
    values = parameters.values() if isinstance(parameters, dict) else ()
    # A prepared plan cannot see how long a list is, and may search it once for every row.
    has_long_list = any(isinstance(value, str) and len(value) > LONG_LIST for value in values)
    binary = context.execution_options.get("binary_results")
    if has_long_list or binary:
        cursor.execute(statement, parameters, prepare=False if has_long_list else None, binary=binary)
    return bool(has_long_list or binary)
