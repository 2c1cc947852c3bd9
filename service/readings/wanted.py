"""A span of time for each of many channels, and how what they sent becomes use in those spans."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import Self

import numpy as np

from service.analysis.faults import LEAST_ERROR_CODE, error_codes
from service.analysis.readings import Measure, Readings
from service.analysis.registers import LONGEST_STEP, differences
from service.analysis.resampling import rows_onto
from service.analysis.streams import Streams
from service.arrays import Ints, Mask
from service.clock.units import DAY, HOUR, MINUTE
from service.clock.windows import Span
from service.readings.wiring import ChannelRows, Wiring
from service.store.channels import Channel

LONGEST_INTERVAL = DAY + HOUR
# Bounds memory whatever the batch, and keeps the arrays small enough for the processor's caches.
READINGS_AT_ONCE = 500_000
SHORT_STEP = 5 * MINUTE  # stands for a resolution that is not known


def pieces(sizes: Ints, at_once: int = READINGS_AT_ONCE) -> list[slice]:
    """Runs of neighbours whose sizes come to about `at_once`."""
    firsts = np.flatnonzero(np.diff(np.cumsum(sizes) // at_once, prepend=-1)).tolist()
    return list(starmap(slice, pairwise([*firsts, len(sizes)])))


@dataclass(frozen=True)
class Wanted:
    """A row for each channel. Several rows may name one, as homes in two zones do their weather station's."""

    channels: ChannelRows
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, spans: dict[Channel, Span]) -> Self:
        starts, ends = np.array(list(spans.values()), np.int64).reshape(-1, 2).T.copy()
        return cls(ChannelRows.of(list(spans)), starts, ends)

    @classmethod
    def at_sites(cls, wiring: Wiring, spans: Ints) -> Self:
        """All of each site's channels, in its start and end of spans[2, site]."""
        return cls(wiring.channels, spans[0][wiring.site_of], spans[1][wiring.site_of])

    @property
    def ids(self) -> Ints:
        return self.channels.ids

    @cached_property
    def are_registers(self) -> Mask:
        return self.channels.like.array(lambda channel: channel.measure == Measure.REGISTER, bool)

    def expected_sizes(self) -> Ints:
        """About how many readings each row has."""
        steps = self.channels.like.array(lambda channel: min(channel.resolution or SHORT_STEP, HOUR))
        return (self.ends - self.starts).clip(0) // steps

    def only(self, rows: Ints) -> Self:
        return type(self)(self.channels.only(rows), self.starts[rows], self.ends[rows])

    def widened(self, before: Ints | int, after: Ints | int) -> Self:
        return replace(self, starts=self.starts - before, ends=self.ends + after)

    def with_neighbours(self) -> Self:
        """As far beyond each span as `use_in` needs."""
        registers, has_window = self.are_registers, self.ends != 0
        before = np.where(registers, LONGEST_STEP, LONGEST_INTERVAL)
        return self.widened(has_window * before, has_window * registers * LONGEST_STEP)

    def by_channel(self) -> tuple[Ints, Ints, Ints]:
        """The distinct ids in order, with the start and end of all that is wanted of each."""
        order = np.argsort(self.ids)
        ids, firsts = np.unique(self.ids[order], return_index=True)
        starts, ends = self.starts[order], self.ends[order]
        return ids, np.minimum.reduceat(starts, firsts), np.maximum.reduceat(ends, firsts)

    def use_in(self, sent: Streams, *, raw: bool = False) -> Streams:
        """Use per interval, for registers too, of all that touches each span. `raw` keeps error codes."""
        if len(rows := np.flatnonzero(self.are_registers)):
            registers = sent.only(rows)
            reads = (registers if raw else _without_error_codes(registers)).gathered()
            rollovers = self.channels.like.array(lambda channel: channel.rollover or 0, float)[rows]
            steps = differences(reads, rollovers[reads.channel] if rollovers.any() else None)
            sent = sent.replaced(rows, registers.regathered(steps))
        used = sent.touching(self.starts, self.ends)
        return used if raw else _without_error_codes(used)


def _without_error_codes(streams: Streams) -> Streams:
    may_have_any = (streams.extremes.size >= LEAST_ERROR_CODE).any()
    return streams.without(error_codes(streams.readings)) if may_have_any else streams


def load_kernels() -> None:
    """Before the first read needs them. After an installation they take some seconds to compile."""
    edges, sent = np.array([0, HOUR]), Streams.one(Readings.of(np.array([0]), HOUR, np.ones(1)))
    used = _without_error_codes(sent.touching(edges[:1], edges[1:]))
    rows_onto(edges, used)
