"""Where a model kind gets its data: a tenant's stored sites and readings."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from service.analysis.precedence import overlaid
from service.analysis.readings import Readings
from service.analysis.strays import HISTORY, strays, suspects
from service.analysis.streams import Streams
from service.arrays import Ints, Result
from service.clock.units import DAY
from service.clock.windows import Span, Window
from service.readings import known_channels
from service.readings.present import (
    Present,
    credible_extents,
    end_of_present,
    fleet_present,
    stored_extents,
)
from service.readings.wanted import Wanted
from service.readings.wiring import ChannelRows, Wiring
from service.store import appliances, channels, events, readings, signals, sites
from service.store.appliances import Appliance
from service.store.channels import Channel, Feed
from service.store.database import Database
from service.store.sites import Selection, Site


class Source:
    """Every method takes many sites or channels, and costs a query or two however many they are."""

    def __init__(self, database: Database, tenant_id: int) -> None:
        self.database = database
        self.tenant_id = tenant_id

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """What a source that keeps its readings need compute only once. Callers must not change it.

        It must not refer to the source, or that cycle would keep the readings in memory.
        """
        return compute()

    def sites(self, which: Selection) -> list[Site]:
        with self.database.read() as connection:
            return sites.find(connection, self.tenant_id, which)

    def site_ids(self, which: Selection) -> list[int]:
        with self.database.read() as connection:
            return sites.find_ids(connection, self.tenant_id, which)

    def channels(self, of: Sequence[Site], *feeds: Feed) -> dict[int, list[Channel]]:
        """By site id. A site with none gives an empty list."""
        by_site = defaultdict(list)
        with self.database.read() as connection:
            for channel in channels.of_sites(connection, [site.id for site in of], feeds or [Feed.READINGS]):
                by_site[channel.site_id].append(channel)
        return by_site

    def wiring(self, of: Sequence[Site]) -> Wiring:
        """Their meter channels."""
        return Wiring.of(list(map(self.channels(of).__getitem__, map(attrgetter("id"), of))))

    def known_channels(self, feed: Feed, names: pl.DataFrame) -> pl.DataFrame:
        """What is stored of the `site, channel` pairs that an upload names."""
        return known_channels.look_up(self.database, self.tenant_id, feed, names)

    def appliances(self, of: Sequence[Site]) -> dict[int, list[Appliance]]:
        by_site = defaultdict(list)
        with self.database.read() as connection:
            for appliance in appliances.of_sites(connection, [site.id for site in of]):
                by_site[appliance.site_id].append(appliance)
        return by_site

    def appliance_types(self) -> dict[str, dict[str, Any]]:
        """What the tenant has set, by type."""
        with self.database.read() as connection:
            return appliances.type_settings(connection, self.tenant_id)

    def events(self, of: Sequence[Site]) -> dict[int, list[Span]]:
        with self.database.read() as connection:
            return events.periods(connection, [site.id for site in of])

    def present(self) -> Present:
        with self.database.read() as connection:
            return fleet_present(connection, self.tenant_id)

    def stored_extents(self, of: ChannelRows) -> dict[int, Span]:
        with self.database.read() as connection:
            return stored_extents(connection, of)

    def reach(self, of: Sequence[Channel]) -> "Reach":
        return self.reach_of(ChannelRows.of(of))

    def reach_of(self, channels: ChannelRows) -> "Reach":
        present, stored = self.present().days, self.stored_extents(channels)
        with self.database.read() as connection:
            return Reach(credible_extents(connection, channels, stored, present), present)

    def readings(self, spans: dict[Channel, Span]) -> dict[int, Readings]:
        """What was sent, for readings that start in each channel's span. By channel id, in order of time."""
        return _by_id(spans, self.sent(Wanted.of(spans)))

    def intervals(self, spans: dict[Channel, Span], *, raw: bool = False) -> dict[int, Readings]:
        """As `used`, by channel id."""
        return _by_id(spans, self.used(Wanted.of(spans), raw=raw))

    def sent(self, wanted: Wanted) -> Streams:
        """The readings that start in each span."""
        return Streams.of(self._load(wanted), wanted.ids).starting_in(wanted.starts, wanted.ends)

    def used(self, wanted: Wanted, *, raw: bool = False) -> Streams:
        """Use per interval, of all that touches each span. `raw` keeps error codes and strays."""
        used = wanted.use_in(self.sent(wanted.with_neighbours()), raw=raw)
        if raw or not (places := self.strays(wanted, used)):
            return used
        dropped = np.zeros(len(used.readings), bool)
        dropped[np.concatenate(list(places.values()))] = True
        return used.without(dropped)

    def strays(self, wanted: Wanted, used: Streams) -> dict[int, Ints]:
        """For the rows that have any, their places in `used.readings`."""
        by_row = {}
        if len(rows := suspects(used, wanted.channels.like.map(attrgetter("unit")))):
            wider = wanted.only(rows).widened(HISTORY + DAY, HISTORY + DAY)
            histories = wider.use_in(self.sent(wider.with_neighbours()))
            for number, row in enumerate(rows.tolist()):
                history = histories[number]
                starts = history.start[strays(history, wanted.channels.like[row].unit)]
                if len(starts) and len(places := np.flatnonzero(np.isin(used[row].start, starts))):
                    by_row[row] = used.firsts[row] + places
        return by_row

    def signals(self, spans: dict[Channel, Span]) -> pl.DataFrame:
        """Rows of `channel_id, recorded_at, name, value, received_at`, in that order."""
        rows = [(channel.id, *span) for channel, span in spans.items()]
        wanted = pl.DataFrame(rows, dict.fromkeys(("channel_id", "start", "end"), pl.Int64), orient="row")
        with self.database.read() as connection:
            return signals.load(connection, wanted)

    def _load(self, wanted: Wanted) -> Readings:
        """At least what is wanted, in the order of channel and start."""
        are_cycles = wanted.channels.like.array(lambda channel: channel.feed == Feed.CYCLES, bool)
        loaded = []
        with self.database.read() as connection:
            for cycles in set(are_cycles.tolist()):
                ids, starts, ends = wanted.only(np.flatnonzero(are_cycles == cycles)).by_channel()
                loaded.append(readings.load(connection, readings.Spans.between(ids, starts, ends, cycles)))
        return loaded[0] if len(loaded) == 1 else overlaid(*loaded)


def _by_id(channels: Iterable[Channel], streams: Streams) -> dict[int, Readings]:
    return {channel.id: streams[row] for row, channel in enumerate(channels)}


def intervals_in(channel: Channel, sent: Readings, span: Span) -> Readings:
    """One channel's use per interval, of all that touches a span."""
    return Wanted.of({channel: span}).use_in(Streams.one(sent))[0]


@dataclass(frozen=True)
class Reach:
    """How far some channels' data credibly reaches, beside how far the fleet has got."""

    extents: dict[int, Span]  # by channel id
    present: dict[str, date]  # by feed

    def extent(self, of: Sequence[Channel]) -> Span | None:
        """Of several channels together, if any has data."""
        if len(of) == 1:
            return self.extents.get(of[0].id)
        spans = [self.extents[channel.id] for channel in of if channel.id in self.extents]
        return (min(span[0] for span in spans), max(span[1] for span in spans)) if spans else None

    def span(self, window: Window, site: Site, of: Sequence[Channel]) -> Span:
        """A window at a site, over these of its channels."""
        return window.at(site, self.extent(of), end_of_present(self.present, site, of))
