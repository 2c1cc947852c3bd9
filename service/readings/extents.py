"""How far the data of a batch's sites reaches, and so where a window falls at each."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from service.arrays import Ints
from service.clock.windows import Span, Window
from service.distinct import Distinct
from service.readings.present import end_of_present, extents_of
from service.readings.source import Reach
from service.readings.wiring import Wiring
from service.store.channels import Channel
from service.store.sites import Site
from service.store.tail import FOREVER

CLOCK_FIELDS = "timezone", "has_timezone", "occupied_since"  # all that a window needs of a site


def clocks_of(sites: Sequence[Site]) -> Distinct[Site]:
    """For each site, one whose days and windows fall as its own do."""
    return Distinct.by(map(attrgetter(*CLOCK_FIELDS), sites), sites)


def metered(channels: Sequence[Channel]) -> list[Channel]:
    """A weather forecast does not lengthen the window of the site that holds it."""
    return [channel for channel in channels if not channel.is_weather]


class SiteExtents:
    """Of the given channels of each site together. Arrays are [site], and 0 where there is no data."""

    def __init__(self, clocks: Distinct[Site], wiring: Wiring, reach: Reach) -> None:
        starts, ends = extents_of(reach.extents, wiring.ids)
        self.clocks, self.ends = clocks, wiring.per_site(np.maximum, ends)
        self.starts = wiring.per_site(np.minimum, np.where(ends, starts, FOREVER), FOREVER) * (self.ends > 0)
        alike = Distinct.of(zip(clocks.places.tolist(), wiring.examples.places.tolist(), strict=True))
        self.presents = alike.array(
            lambda key: end_of_present(reach.present, clocks.values[key[0]], wiring.examples.values[key[1]])
        )

    def spans(self, window: Window) -> Ints:
        """[2, site]: the window's start and end. A site whose zone is not known has no local days."""

        def span(key: tuple[int, ...]) -> Span:
            clock, start, end, present = key
            site = self.clocks.values[clock]
            return window.at(site, (start, end) if end else None, present) if site.has_timezone else (0, 0)

        starts = np.maximum(self.starts, window.horizon(self.ends))
        columns = (column.tolist() for column in (self.clocks.places, starts, self.ends, self.presents))
        return Distinct.of(zip(*columns, strict=True)).array(span).reshape(-1, 2).T
