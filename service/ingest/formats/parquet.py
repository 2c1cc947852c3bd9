"""Parquet. Its footer gives the table's size before any of it is unpacked."""

import io

import numpy as np
import polars as pl

from service.errors import InvalidInput
from service.ingest.limits import MAX_CELL_BYTES, require_at_most, require_table_fits
from service.ingest.tidy import Table


def read(body: bytes) -> Table:
    try:
        scan = pl.scan_parquet(io.BytesIO(body))
        require_table_fits(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return table_of(scan, 1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InvalidInput(f"The Parquet file is damaged or cut short: {str(error)[:200]}") from error


def table_of(scan: pl.LazyFrame, first_row: int) -> Table:
    schema = scan.collect_schema()
    # Lists can hold any number of values in a row, so only a table of sites, with its tags, may have one.
    kept = [name for name, kind in schema.items() if not kind.is_nested() or name == "tags"]
    text = (pl.Categorical, pl.Enum, pl.Binary, pl.Time)
    cells = scan.select(
        (pl.nth(position).cast(pl.String) if isinstance(kind, text) else pl.nth(position)).alias(
            str(position)
        )
        for position, (name, kind) in enumerate(schema.items())
        if name in kept
    ).collect()
    for column in cells.select(pl.col(pl.String)):
        longest = column.str.len_bytes().max()
        require_at_most(longest if isinstance(longest, int) else 0, MAX_CELL_BYTES, "bytes in one cell")
    return Table("parquet", kept, cells, np.arange(first_row, first_row + cells.height))
