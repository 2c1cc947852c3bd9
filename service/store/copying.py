"""One database copied into another, whichever their kinds: a backup, a restore, or a move to PostgreSQL."""

from sqlalchemy import Connection, Table, func, insert, select, text

from service.errors import Conflict
from service.store.bulk import append
from service.store.database import Database
from service.store.tables import blocks, jobs, metadata, models, signals, tail, tenants

ROWS_AT_ONCE = {models: 1, jobs: 20}  # a row of these may be large


def copy_all(source: Database, target: Database) -> int:
    """Copy one consistent snapshot of a running installation into an empty one. Gives the number of rows."""
    copied = 0
    with source.snapshot() as reading, target.write() as writing:
        if writing.scalar(select(func.count()).select_from(tenants)):
            raise Conflict("The target already holds data. Use a new folder or a new database.")
        for table in metadata.sorted_tables:
            query = select(table).order_by(*table.primary_key)  # a parent job is older than its children
            at_once = ROWS_AT_ONCE.get(table, 5000)
            for rows in reading.execute(query, execution_options={"yield_per": at_once}).partitions():
                if table in (blocks, tail, signals):
                    append(writing, table, map(tuple, rows))
                else:
                    writing.execute(insert(table), [row._asdict() for row in rows])
                copied += len(rows)
            if not target.is_sqlite and table.autoincrement_column is not None:
                _continue_numbering(writing, table)
    return copied


def _continue_numbering(connection: Connection, table: Table) -> None:
    sequence = func.pg_get_serial_sequence(text(f"'{table.name}'"), text("'id'"))
    connection.execute(select(func.setval(sequence, func.max(table.c.id))))
