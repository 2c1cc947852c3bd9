"""Readings that a request holds for one prediction, in place of stored ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from service.analysis.precedence import without_repeats
from service.analysis.readings import Readings
from service.clock.local_time import now
from service.ingest.batch import ReadingBatch
from service.readings.intake import new_channel
from service.readings.source import Reach, Source
from service.readings.wanted import Wanted
from service.readings.wiring import ChannelRows
from service.store.appliances import Appliance
from service.store.channels import FORMAT, Channel, Feed
from service.store.sites import Selection, Site


class InlineSource(Source):
    """Its sites and channels have negative ids, so nothing stored is taken for theirs.

    A site that is also stored takes its zone and its other fields from there.
    """

    def __init__(self, stored: Source, feed: Feed, batch: ReadingBatch) -> None:
        super().__init__(stored.database, stored.tenant_id)
        self._feed = feed
        self._readings: dict[int, Readings] = {}
        self._channels: dict[int, list[Channel]] = defaultdict(list)
        self._appliances: dict[int, list[Appliance]] = defaultdict(list)
        rows = batch.channels.to_dicts()
        namesakes = {site.name: site for site in stored.sites(Selection(names=[row["site"] for row in rows]))}
        appliances = stored.appliances(list(namesakes.values()))
        readings = dict(without_repeats(batch.readings, cycles=feed == Feed.CYCLES)[0].by_channel())
        sites: dict[str, Site] = {}
        for number, row in enumerate(rows):
            namesake = namesakes.get(row["site"]) or Site(
                0, row["site"], row["timezone"] or "UTC", has_timezone=bool(row["timezone"])
            )
            site = sites.setdefault(namesake.name, replace(namesake, id=-1 - number))
            fields = new_channel(site.id, feed, row["channel"], row["role"]) | {
                name: row[name] for name in FORMAT
            }
            channel = Channel(-1 - number, **fields)
            self._channels[site.id].append(channel)
            self._readings[channel.id] = readings.get(number) or Readings.none()
            if feed == Feed.CYCLES:
                types = {appliance.name: appliance.type for appliance in appliances[namesake.id]}
                self._appliances[site.id].append(
                    Appliance(site.id, channel.name, types.get(channel.name, channel.name))
                )
        self.inline_sites = list(sites.values())

    def channels(self, of: Sequence[Site], *feeds: Feed) -> dict[int, list[Channel]]:
        by_site = super().channels(of, *feeds)
        if self._feed in (feeds or [Feed.READINGS]):
            by_site.update({site.id: self._channels[site.id] for site in of if site.id < 0})
        return by_site

    def appliances(self, of: Sequence[Site]) -> dict[int, list[Appliance]]:
        return self._appliances

    def reach_of(self, channels: ChannelRows) -> Reach:
        """Readings that are given end where they end, whatever the fleet's present."""
        extents = super().reach_of(channels.only(np.flatnonzero(channels.ids > 0))).extents
        for channel_id in channels.ids.tolist():
            if readings := self._readings.get(channel_id):
                extents[channel_id] = int(readings.start[0]), min(int(readings.end.max()), now())
        return Reach(extents, {})

    def _load(self, wanted: Wanted) -> Readings:
        given = [
            replace(readings, channel=np.full(len(readings), channel_id, np.int32))
            for channel_id in np.unique(wanted.ids).tolist()
            if (readings := self._readings.get(channel_id))
        ]
        return Readings.joined([*given, super()._load(wanted.only(np.flatnonzero(wanted.ids > 0)))])
