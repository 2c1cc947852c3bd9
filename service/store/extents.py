"""Where channels' data starts and ends, without reading their blocks."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, select

from service.arrays import Ints
from service.clock.units import DAY
from service.store import tail
from service.store.bulk import Query, among, arrays_of, listed, number_rows, number_table, statement
from service.store.tables import blocks, channels, signals


def _or_none(edge: Select[int]) -> ColumnElement[int]:
    return func.coalesce(edge.scalar_subquery(), -1)


@statement
def _edges(connection: Connection) -> Query:
    its_blocks = blocks.c.channel_id == channels.c.id
    return select(
        channels.c.id,
        _or_none(select(blocks.c.first_start).where(its_blocks).order_by(blocks.c.day).limit(1)),
        _or_none(select(blocks.c.last_end).where(its_blocks).order_by(blocks.c.day.desc()).limit(1)),
    ).where(among(connection, channels.c.id, bindparam("ids")))


def of_readings(connection: Connection, channel_ids: Sequence[int] | Ints) -> dict[int, tuple[int, int]]:
    """The start of the first reading and the end of the last, for each channel that has any."""
    if not len(ids := np.unique(np.array(channel_ids, np.int64))):
        return {}
    first, last = tail.extents(connection, ids)
    channel, packed_first, packed_last = arrays_of(
        connection, _edges(connection), ids=listed(connection, ids)
    )
    place, packed_first = np.searchsorted(ids, channel), np.where(packed_last < 0, tail.FOREVER, packed_first)
    first[place], last[place] = np.minimum(first[place], packed_first), np.maximum(last[place], packed_last)
    stored, starts, ends = (column[last >= 0].tolist() for column in (ids, first, last))
    return dict(zip(stored, zip(starts, ends, strict=True), strict=True))


@statement
def _last_ends(connection: Connection) -> Query:
    asked = number_table(connection, "channel", "cutoff", "last_day")
    its_blocks = blocks.c.channel_id == asked.c.channel, blocks.c.day <= asked.c.last_day
    last_block = select(blocks.c.last_end).where(*its_blocks, blocks.c.first_start < asked.c.cutoff)
    its_signals = signals.c.channel_id == asked.c.channel, signals.c.recorded_at < asked.c.cutoff
    return select(
        asked.c.channel,
        _or_none(last_block.order_by(blocks.c.day.desc()).limit(1)),
        _or_none(select(func.max(signals.c.recorded_at)).where(*its_signals)),
    )


def ends_before(connection: Connection, limits: dict[int, int]) -> dict[int, int]:
    """By channel id, the end of what starts before its limit, or the limit if that is sooner."""
    if not limits:
        return {}
    ids, cutoffs = np.array(sorted(limits.items())).T
    _, last = tail.extents(connection, ids, cutoffs)
    asked = number_rows(connection, ids, cutoffs, cutoffs // DAY)
    channel, *ends = arrays_of(connection, _last_ends(connection), **asked)
    np.maximum.at(last, np.searchsorted(ids, channel), np.maximum(*ends))
    return dict(zip(ids[last >= 0].tolist(), np.minimum(last, cutoffs)[last >= 0].tolist(), strict=True))
