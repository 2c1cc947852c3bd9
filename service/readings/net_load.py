"""Sites' net load between any instants, as it was metered: estimates count, and no gap is filled."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import attrgetter
from typing import TypeVar

import numpy as np

from service.arrays import Ints
from service.clock.windows import Span, moved_in
from service.distinct import Distinct
from service.readings.channel_sums import NET, Summed
from service.readings.meters import meters_of
from service.readings.source import Source
from service.store.sites import Site

Period = TypeVar("Period", bound=Hashable)


class NetMeters:
    """The import and export channels of a batch of sites."""

    def __init__(self, source: Source, sites: Sequence[Site]) -> None:
        self.source, self.sites, self._meters = source, sites, meters_of(source, sites, NET)

    @property
    def resolutions(self) -> Ints:
        """[site]: the longest interval that any of its channels last sent, or 0 if none is known."""
        wiring = self._meters.wiring
        return wiring.per_site(
            np.maximum, wiring.channels.like.array(lambda channel: channel.resolution or 0)
        )

    def summed(
        self, periods: Sequence[Period], span_of: Callable[[Period], Span], edges_of: Callable[[Period], Ints]
    ) -> Iterator[tuple[Ints, Summed, Ints]]:
        """A few sites of equal periods[site] at a time: their rows, their load, and its last instant.

        A period has a span to read, and edges around that. Sites without a zone are not read.
        """
        distinct, clocks = Distinct.of(periods), self._meters.extents.clocks
        (starts, ends), since = distinct.array(span_of).reshape(-1, 2).T, clocks.array(moved_in)
        is_read = clocks.array(attrgetter("has_timezone"), bool) & (since < ends)
        spans = np.stack([np.maximum(starts, since), ends]) * is_read
        for rows, _, summed, through in self._meters.summed(self.source, spans, distinct.map(edges_of)):
            if summed.basis == NET:  # or else no import channel has readings
                yield rows, summed, through

    def between(self, edges: Ints, span: Span | None = None) -> Iterator[tuple[Ints, Summed, Ints]]:
        """As `summed`, at the same instants for every site."""
        whole = span or (int(edges[0]), int(edges[-1]))
        return self.summed([None] * len(self.sites), lambda _: whole, lambda _: edges)

    def without_readings(self, rows: Ints) -> list[tuple[str, str]]:
        """The names of these sites, with the reason why they have none. Weather stations are not named."""
        sites = [self.sites[row] for row in rows.tolist()]
        channels = self.source.channels(sites) if sites else {}
        reasons = []
        for site, row in zip(sites, rows.tolist(), strict=True):
            if self._meters.wiring.counts[row]:
                reasons.append((site.name, "no-readings" if site.has_timezone else "no-timezone"))
            elif not all(channel.is_weather for channel in channels[site.id]):
                reasons.append((site.name, "no-main-meter"))
        return reasons
