"""The channels that make up one quantity at each site of a batch, and their sums."""

from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from service.analysis.readings import Role
from service.analysis.resampling import ERA
from service.analysis.streams import Streams
from service.arrays import Ints
from service.clock.local_time import now
from service.distinct import Distinct
from service.readings.channel_sums import Quantity, Summed, combine, is_whole_site, members, wired_alike
from service.readings.extents import CLOCK_FIELDS, SiteExtents, clocks_of
from service.readings.present import extents_of
from service.readings.source import Source
from service.readings.wanted import Wanted, pieces
from service.store.channels import Channel
from service.store.sites import Site

OUTWARD = Role.EXPORT, Role.GENERATION


def identities(sites: Sequence[Site]) -> Iterator[Hashable]:
    """With their clocks, since a weather station is read on those of the homes that use it."""
    return map(attrgetter("id", *CLOCK_FIELDS), sites)


def meters_of(source: Source, sites: Sequence[Site], quantity: Quantity) -> "Meters":
    return source.once((Meters, quantity, *identities(sites)), lambda: Meters(source, sites, quantity))


class Meters:
    def __init__(self, source: Source, sites: Sequence[Site], quantity: Quantity) -> None:
        whole = source.wiring(sites)
        self.quantity, self.wiring = quantity, whole.chosen(lambda channels: members(channels, quantity))
        self.whole_site = whole.examples.array(lambda channels: is_whole_site(channels, quantity), bool)
        reach = source.reach_of(self.wiring.channels)
        self.extents = SiteExtents(clocks_of(sites), self.wiring.chosen(_leading), reach)
        self._since = extents_of(reach.extents, self.wiring.ids)[0]

    def summed(
        self, source: Source, spans: Ints, edges: Distinct[Ints], *, actual_only: bool = False
    ) -> Iterator[tuple[Ints, Ints, Summed, Ints]]:
        """The quantity in spans[2, site], for one group after another that shares edges[site] and its wiring.

        Each comes as the sites' rows, the edges, the sums, and where each site's readings in them end, or 0.
        """
        wanted, ends = Wanted.at_sites(self.wiring, spans), spans[1]
        # A reading that ends after the window was not known in it, and one that ends after now is a guess.
        known_by = np.where(ends < edges.array(lambda between: between[-1]), ends, ERA)[self.wiring.site_of]
        np.minimum(
            known_by, now(), out=known_by, where=~wanted.channels.like.array(attrgetter("is_weather"), bool)
        )

        for piece in pieces(
            np.maximum(self.wiring.per_site(np.add, wanted.expected_sizes()), edges.array(len))
        ):
            wiring, rows = self.wiring.part(piece)
            used, reached = _known(source, wanted.only(rows), known_by[rows], actual_only)
            through = np.minimum(wiring.per_site(np.maximum, reached), ends[piece])
            apart = edges.places[piece], self.whole_site[piece]
            for positions, meters in wired_alike(wiring, used, self._since[rows], *apart):
                sites = piece.start + positions
                between = edges[sites[0]]
                yield sites, between, combine(self.quantity, meters, between, len(sites)), through[positions]


def _leading(channels: Sequence[Channel]) -> Sequence[Channel]:
    """An inverter that reports sooner than the meter does not move the window."""
    return [channel for channel in channels if channel.role not in OUTWARD] or channels


def _known(source: Source, wanted: Wanted, known_by: Ints, actual_only: bool) -> tuple[Streams, Ints]:
    """The use that ends by each row's instant, and where the last of it ends, or 0."""
    used = source.used(wanted)
    if actual_only:
        used = used.without(used.readings.estimated)
    if ((ends := used.extremes.last_end) <= known_by).all():
        return used, ends
    gathered = used.gathered()
    used = used.regathered(gathered[gathered.end <= known_by[gathered.channel]])
    return used, used.extremes.last_end
