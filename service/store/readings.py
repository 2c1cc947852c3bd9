"""Stored readings: packed blocks, with the tail of small writes laid over them.

Whoever changes either holds the lock on the site's shelf.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sqlalchemy import (
    Connection,
    Delete,
    delete,
    select,
    tuple_,
)

from service.analysis.precedence import ReadingChanges, compare, laid_over, overlaid
from service.analysis.readings import Readings
from service.arrays import Ints, Mask, ranges
from service.clock.units import DAY
from service.store import tail
from service.store.blocks import PACKED, block_starts, pack, unpack
from service.store.bulk import (
    Query,
    append,
    arrays_of,
    number_rows,
    number_table,
    statement,
)
from service.store.tables import blocks

# Cycles are so sparse that a block a day would be a row for each. Steps in a block must fit 32 bits.
CYCLE_BLOCK_DAYS = 32
# A write goes to the tail while it averages no more readings per channel than this.
TAIL_READINGS_PER_CHANNEL = 8
DAY_BITS = 20


def block_day(start: Any, cycles: bool) -> Any:
    return start // (CYCLE_BLOCK_DAYS * DAY) * CYCLE_BLOCK_DAYS if cycles else start // DAY


@dataclass(frozen=True)
class Spans:
    """Runs of blocks, each from `first_day` to `last_day` of a channel."""

    channel: Ints
    first_day: Ints
    last_day: Ints

    @classmethod
    def between(cls, channel: Ints, start: Ints | int, end: Ints | int, cycles: bool) -> Self:
        first, last = (block_day(np.broadcast_to(edge, len(channel)), cycles) for edge in (start, end - 1))
        return cls(channel, first, last)

    @classmethod
    def holding(cls, readings: Readings, cycles: bool) -> Self:
        """Exactly the blocks that these sorted readings fall in."""
        _, channel, day = _blocks_of(readings, cycles)
        opens = np.r_[True, (np.diff(channel) != 0) | (np.diff(day) > (CYCLE_BLOCK_DAYS if cycles else 1))]
        return cls(channel[opens], day[opens], day[np.r_[opens[1:], True]])

    def hold(self, readings: Readings) -> Mask:
        """Which readings of the tail fall in them. No two spans may overlap."""
        keys = (readings.channel.astype(np.int64) << DAY_BITS) + readings.start // DAY
        channels = self.channel.astype(np.int64) << DAY_BITS
        firsts, lasts = (np.sort(channels + day.clip(0)) for day in (self.first_day, self.last_day))
        span = np.searchsorted(firsts, keys, "right") - 1
        return (span >= 0) & (keys <= lasts[span])

    def tail_near(self, connection: Connection) -> tail.Rounds:
        start, end = int(self.first_day.min()) * DAY, (int(self.last_day.max()) + 1) * DAY
        return tail.near(connection, self.channel, start, end)

    def parameters(self, connection: Connection) -> dict[str, Any]:
        return number_rows(connection, self.channel, self.first_day, self.last_day)


@statement
def _selecting(connection: Connection) -> Query:
    spans = number_table(connection, "channel", "first", "last")
    inside = (blocks.c.channel_id == spans.c.channel) & blocks.c.day.between(spans.c.first, spans.c.last)
    return select(*blocks.c["channel_id", *PACKED]).select_from(spans.join(blocks, inside))


@statement
def _deleting(connection: Connection) -> Delete:
    keys = number_table(connection, "channel", "day")
    return delete(blocks).where(tuple_(blocks.c.channel_id, blocks.c.day).in_(select(keys)))


def load(connection: Connection, spans: Spans) -> Readings:
    """All readings of these blocks, by channel and start."""
    if not len(spans.channel):
        return Readings.none()
    # The tail first: a fold between the two queries then shows a reading twice, instead of not at all.
    recent = spans.tail_near(connection)
    return _with_tail(_load_blocks(connection, spans), recent, spans)


def _with_tail(packed: Readings, recent: tail.Rounds, spans: Spans) -> Readings:
    if not len(recent.readings) or not (inside := spans.hold(recent.readings)).any():
        return packed
    return laid_over(packed, recent.standing(inside))


def _load_blocks(connection: Connection, spans: Spans) -> Readings:
    channel, *packed = arrays_of(connection, _selecting(connection), **spans.parameters(connection))
    sizes, order = packed[PACKED.index("size")], np.lexsort((packed[PACKED.index("first_start")], channel))
    stored = unpack(np.repeat(channel.astype(np.int32), sizes), packed)
    if (np.diff(order) != 1).any():
        stored = stored[ranges((np.cumsum(sizes) - sizes)[order], sizes[order])]
    return stored


class LockedChannels(NamedTuple):
    """Parallel arrays, in the order of channel ids."""

    ids: Ints
    shelf: Ints
    latest_start: Ints  # of its site: no block holds a later one


def write(
    connection: Connection, tenant_id: int, sent: Readings, channels: LockedChannels, *, cycles: bool
) -> tuple[ReadingChanges, Readings]:
    """Store what changes. `sent` is in order and free of repeats.

    Also gives each channel's last reading in the blocks that were written, which may come from the tail.
    """
    firsts = np.searchsorted(sent.channel, channels.ids)
    present = firsts < np.r_[firsts[1:], len(sent)]
    is_small = not cycles and len(sent) <= TAIL_READINGS_PER_CHANNEL * present.sum()
    spans, earliest = Spans.holding(sent, cycles), sent.start[firsts[present]]
    # A small write rewrites no day, so only what it might replace matters.
    since = int(earliest.min() + sent.duration.all() if is_small else spans.first_day.min() * DAY)
    recent = tail.near(connection, channels.ids, since, int(spans.last_day.max() + 1) * DAY, channels.shelf)
    all_later = (earliest > channels.latest_start[present]).all()
    packed = Readings.none() if all_later else _load_blocks(connection, spans)
    changes = compare(_with_tail(packed, recent, spans), sent, cycles=cycles)
    changed = changes.readings
    if not len(changed):
        return changes, Readings.none()
    if not cycles and len(changed) <= TAIL_READINGS_PER_CHANNEL * present.sum():
        tail.add(
            connection, tenant_id, changed, channels.shelf[np.searchsorted(channels.ids, changed.channel)]
        )
        return changes, Readings.none()
    if len(changed) < len(sent):
        spans = Spans.holding(changed, cycles)
    shares_a_block = block_day(earliest, cycles) <= block_day(channels.latest_start[present], cycles)
    if len(changed) < len(sent) or (all_later and shares_a_block.any()):
        packed = _load_blocks(connection, spans)
    stored = _with_tail(packed, recent, spans)
    whole = overlaid(stored, changed, cycles=cycles) if len(stored) else changed
    _replace(connection, spans, packed, recent, whole, cycles)
    return changes, whole.lasts()


def remove(connection: Connection, channel_id: int, start: int, end: int, *, cycles: bool) -> tuple[int, int]:
    """Delete the readings that start in a range. Gives their number, and the last start that it repacked."""
    spans = Spans.between(np.array([channel_id]), start, end, cycles)
    packed, recent = _load_blocks(connection, spans), spans.tail_near(connection)
    stored = _with_tail(packed, recent, spans)
    kept = stored[(stored.start < start) | (stored.start >= end)]
    if len(kept) < len(stored):
        _replace(connection, spans, packed, recent, kept, cycles)
    return len(stored) - len(kept), int(kept.start.max(initial=-1))


def fold(connection: Connection, tenant_id: int, shelves: Ints, today: int) -> tuple[int, Readings]:
    """Pack the finished days of locked shelves. Gives the number of blocks, and each channel's last reading.

    The day that a channel is still filling stays, or its block would be rewritten for every reading.
    """
    recent = tail.of_shelves(connection, tenant_id, shelves)
    if not len(waiting := overlaid(recent.readings)):
        return 0, waiting
    firsts = block_starts(waiting.channel, waiting.start // DAY)
    channel, day = waiting.channel[firsts], waiting.start[firsts] // DAY
    done = np.r_[channel[1:] == channel[:-1], False] | (day < today - 1)
    done |= np.maximum.reduceat(waiting.end, firsts) >= (day + 1) * DAY
    if not done.any():
        return 0, Readings.none()
    spans = Spans(channel[done], day[done], day[done])
    packed, finished = (
        _load_blocks(connection, spans),
        waiting[np.repeat(done, np.diff(firsts, append=len(waiting)))],
    )
    _replace(connection, spans, packed, recent, laid_over(packed, finished), cycles=False)
    return int(done.sum()), finished.lasts()


def _replace(
    connection: Connection, spans: Spans, packed: Readings, recent: tail.Rounds, new: Readings, cycles: bool
) -> None:
    """Put new blocks in place of all that the spans held: the `packed` readings, and those in the tail."""
    if len(recent.readings):
        recent.remove(connection, spans.hold(recent.readings))
    if len(packed):
        _, *keys = _blocks_of(packed, cycles)
        connection.execute(_deleting(connection), number_rows(connection, *keys))
    if len(new):
        firsts, channel, day = _blocks_of(new, cycles)
        append(connection, blocks, zip(channel.tolist(), day.tolist(), *pack(new, firsts), strict=True))


def _blocks_of(readings: Readings, cycles: bool) -> tuple[Ints, Ints, Ints]:
    """Where each block begins among sorted readings, with its channel and its day."""
    day = block_day(readings.start, cycles)
    firsts = block_starts(readings.channel, day)
    return firsts, readings.channel[firsts], day[firsts]


def renumbered(readings: Readings, channel_ids: Ints) -> Readings:
    """An upload's readings, with channel ids in place of positions."""
    return replace(readings, channel=channel_ids.astype(np.int32)[readings.channel])
