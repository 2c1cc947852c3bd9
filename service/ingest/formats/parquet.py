"""Parquet. Its footer gives the table's size before any of it is unpacked."""

import io

import numpy as np
import polars as pl

from service.analysis.arrays import DAY
from service.errors import InvalidInput
from service.ingest.limits import MAX_CELL_BYTES, require_at_most, require_table_fits
from service.ingest.tidy import Table

_FARTHEST_DAYS = 2_900_000


def read(body: bytes) -> Table:
    try:
        scan = pl.scan_parquet(io.BytesIO(body))
        require_table_fits(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return table_of(scan, 1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InvalidInput(f"The Parquet file is damaged or cut short: {str(error)[:200]}") from error


def _plain(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if isinstance(kind, pl.Duration):
        return column.dt.total_seconds().cast(pl.String) + "s"
    if isinstance(kind, pl.Date) or (isinstance(kind, pl.Datetime) and kind.time_unit != "ns"):
        # Beyond these, a stamp could not even be written out for the message that refuses it.
        farthest = _FARTHEST_DAYS * {"ms": DAY, "us": DAY * 1000}.get(getattr(kind, "time_unit", ""), 1)
        return column.to_physical().clip(-farthest // 10, farthest).cast(kind)
    return (
        column.cast(pl.String) if isinstance(kind, pl.Categorical | pl.Enum | pl.Binary | pl.Time) else column
    )


def table_of(scan: pl.LazyFrame, first_row: int) -> Table:
    schema = scan.collect_schema()
    # Lists can hold any number of values in a row, so only a table of sites, with its tags, may have one.
    kept = [name for name, kind in schema.items() if not kind.is_nested() or name == "tags"]
    cells = scan.select(
        _plain(pl.nth(position), kind).alias(str(position))
        for position, (name, kind) in enumerate(schema.items())
        if name in kept
    ).collect()
    for column in cells.select(pl.col(pl.String)):
        longest = column.str.len_bytes().max()
        require_at_most(longest if isinstance(longest, int) else 0, MAX_CELL_BYTES, "bytes in one cell")
    return Table("parquet", kept, cells, np.arange(first_row, first_row + cells.height))
