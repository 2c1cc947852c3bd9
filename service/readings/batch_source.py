"""A source that reads a batch of sites once, for all the kinds that then ask about them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import numpy as np

from service.analysis.readings import Readings
from service.arrays import Result
from service.clock.windows import Span, Window
from service.readings.extents import SiteExtents, clocks_of, metered
from service.readings.present import Present, extents_of
from service.readings.source import Reach, Source
from service.readings.wanted import Wanted
from service.readings.wiring import ChannelRows, Wiring
from service.store.channels import Channel, Feed
from service.store.sites import Site
from service.store.tail import FOREVER

RECENT_DAYS = 92  # the longest of the usual default windows, and a day that is not over
MOST_READINGS = 6_000_000  # about 220 MB. With more, each kind reads for itself
_ID = attrgetter("id")


class BatchSource(Source):
    """All that it keeps is read after `sites`, so an answer is never older than the version that it names.

    Whatever is asked beyond those sites and their recent readings comes from the database.
    """

    def __init__(self, stored: Source, sites: Sequence[Site]) -> None:
        super().__init__(stored.database, stored.tenant_id)
        self._sites, self._present = {site.id: site for site in sites}, stored.present()
        self._channels = stored.channels(sites, *Feed)
        every_channel = ChannelRows.of(list(chain.from_iterable(self._channels.values())))
        self._channel_ids = set(every_channel.ids.tolist())
        self._computed: dict[Hashable, Any] = {}
        self._extents = stored.stored_extents(every_channel)
        self._reach = super().reach_of(every_channel)

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self._computed:
            self._computed[key] = compute()
        return self._computed[key]

    def present(self) -> Present:
        return self._present

    def channels(self, of: Sequence[Site], *feeds: Feed) -> dict[int, list[Channel]]:
        if not self._has_sites(of):
            return super().channels(of, *feeds)
        feeds = feeds or (Feed.READINGS,)
        of_all = self.once((Channel, *feeds), lambda: self._channels_in(feeds))
        ids = list(map(_ID, of))
        return defaultdict(list, zip(ids, map(of_all.__getitem__, ids), strict=True))

    def _channels_in(self, feeds: Sequence[Feed]) -> dict[int, list[Channel]]:
        by_site = defaultdict(list)
        for channel in chain.from_iterable(self._channels.values()):
            if channel.feed in feeds:
                by_site[channel.site_id].append(channel)
        return by_site

    def wiring(self, of: Sequence[Site]) -> Wiring:
        return self.once((Wiring, *map(_ID, of)), partial(super().wiring, of))

    def events(self, of: Sequence[Site]) -> dict[int, list[Span]]:
        return self._events if self._has_sites(of) else super().events(of)

    def stored_extents(self, of: ChannelRows) -> dict[int, Span]:
        return self._extents if self._has_channels(of) else super().stored_extents(of)

    def reach_of(self, channels: ChannelRows) -> Reach:
        return self._reach if self._has_channels(channels) else super().reach_of(channels)

    def _has_sites(self, sites: Sequence[Site]) -> bool:
        return self._sites.keys() >= set(map(_ID, sites))

    def _has_channels(self, channels: ChannelRows) -> bool:
        return self._channel_ids.issuperset(channels.ids.tolist())

    @cached_property
    def _events(self) -> dict[int, list[Span]]:
        return super().events(list(self._sites.values()))

    @cached_property
    def _recent(self) -> tuple[dict[int, int], Readings]:
        """By channel id, the instant from which all its readings are at hand; and those."""
        sites = list(self._sites.values())
        wiring = self.wiring(sites).chosen(metered)
        spans = SiteExtents(clocks_of(sites), wiring, self._reach).spans(Window(default_days=RECENT_DAYS))
        wanted = Wanted.at_sites(wiring, spans)
        wanted = wanted.only(np.flatnonzero(wanted.ends)).with_neighbours()
        if not len(wanted.ids) or wanted.expected_sizes().sum() > MOST_READINGS:
            return {}, Readings.none()
        since = np.where(wanted.starts <= extents_of(self._extents, wanted.ids)[0], -FOREVER, wanted.starts)
        to_the_end = replace(wanted, ends=np.full(len(since), FOREVER))
        return dict(zip(wanted.ids.tolist(), since.tolist(), strict=True)), super()._load(to_the_end)

    def _load(self, wanted: Wanted) -> Readings:
        since, readings = self._recent
        at_hand = wanted.starts >= list(map(since.get, wanted.ids.tolist(), repeat(FOREVER)))
        return readings if (at_hand | (wanted.ends == 0)).all() else super()._load(wanted)
