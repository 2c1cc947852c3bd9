"""The fleet's present: the day that most of a tenant's sites have reached with a feed.

Default windows end there, so that a site which has fallen silent is seen to be so. A site that is ahead of
the fleet keeps its own end, unless that end is a stray or lies in the future.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
import polars as pl

from service.analysis.readings import Measure
from service.analysis.registers import LONGEST_STEP
from service.arrays import Ints, factorise
from service.clock.local_time import EPOCH, date_of, instant, now
from service.clock.units import DAY, MINUTE
from service.clock.wall_times import Zones
from service.clock.windows import Span
from service.ingest.tidy import Column
from service.readings.usable_days import LEAST_OF_DAY
from service.readings.wiring import ChannelRows
from service.store import channels as channel_store
from service.store import presents, signals
from service.store.channels import Channel, Feed
from service.store.database import Connection
from service.store.extents import ends_before, of_readings
from service.store.sites import Site

MOST_STRAY_ENDS = 10  # that are passed over, one after the other


class Present(NamedTuple):
    days: dict[str, date]  # by feed, the last local day that is over for most sites
    versions: dict[str, int]

    def version(self, feeds: Sequence[str]) -> int:
        """A number that rises whenever the present of one of these feeds moves."""
        return sum(self.versions.get(feed, 0) for feed in feeds)


def fleet_present(connection: Connection, tenant_id: int) -> Present:
    stored = presents.of_tenant(connection, tenant_id)
    return Present(
        {feed: EPOCH.date() + timedelta(day) for feed, day, _ in stored if day is not None},
        {feed: version for feed, _, version in stored},
    )


def end_of_present(present: dict[str, date], site: Site, channels: Sequence[Channel]) -> int:
    """The instant at which the present of these channels' feeds ends at a site, or 0 if they have none."""
    days = [present[channel.feed] for channel in channels if channel.feed in present]
    return _end_of_day(max(days), site.timezone) if days else 0


@lru_cache(maxsize=1024)
def _end_of_day(day: date, timezone: str) -> int:
    return instant(day + timedelta(1), timezone)


def extents_of(by_id: dict[int, Span], channel_ids: Ints) -> Ints:
    """[2, channel]: where each one's data starts and ends, or 0."""
    spans = map(by_id.get, channel_ids.tolist(), repeat((0, 0)))
    return np.fromiter(chain.from_iterable(spans), np.int64).reshape(-1, 2).T


def stored_extents(connection: Connection, channels: ChannelRows) -> dict[int, Span]:
    """From the first reading's start to the last one's end, by channel id, for those that have any."""
    extents = of_readings(connection, channels.ids)
    if logs := channels.ids[channels.like.array(lambda channel: channel.feed == Feed.SIGNALS, bool)].tolist():
        extents |= signals.extents(connection, logs)
    lengths = channels.like.array(_sample_length)
    for id_, length in zip(channels.ids[lengths > 0].tolist(), lengths[lengths > 0].tolist(), strict=True):
        if id_ in extents:
            extents[id_] = extents[id_][0], extents[id_][1] + length
    return extents


def credible_extents(
    connection: Connection, channels: ChannelRows, extents: dict[int, Span], present: dict[str, date]
) -> dict[int, Span]:
    """The extents without what is dated in the future, and without stray readings beyond the present."""
    # Three days after the present begins, it is over in every zone and a day more has passed.
    settled = instant(present[Feed.READINGS]) + 3 * DAY if Feed.READINGS in present else 0
    moment, extents = now(), dict(extents)
    late = channels.only(np.flatnonzero(extents_of(extents, channels.ids)[1] > min(moment, settled)))
    like = dict(zip(late.ids.tolist(), late.like, strict=True))
    future = [id_ for id_, channel in like.items() if extents[id_][1] > moment and not channel.is_weather]
    past_ends = ends_before(connection, dict.fromkeys(future, moment))
    for id_ in future:
        first, _ = extents.pop(id_)
        if id_ in past_ends:
            extents[id_] = first, past_ends[id_] + _sample_length(like[id_])

    ends = {id_: extents[id_][1] for id_ in like.keys() & extents.keys() if like[id_].feed == Feed.READINGS}
    ahead = {id_: end for id_, end in ends.items() if end > settled}
    for _ in range(MOST_STRAY_ENDS):
        day_starts = {id_: end - int(LEAST_OF_DAY * DAY) for id_, end in ahead.items()}
        earlier_ends = ends_before(connection, day_starts)
        doubted = {}
        for id_, end in ahead.items():
            longest_gap = LONGEST_STEP if like[id_].measure == Measure.REGISTER else DAY
            earlier = earlier_ends.get(id_)
            if end <= settled or (earlier is not None and earlier >= day_starts[id_] - longest_gap):
                extents[id_] = extents[id_][0], end
            elif earlier is not None:
                doubted[id_] = earlier
        ahead = doubted
    return extents


def note_removal(connection: Connection, tenant_id: int, site: Site) -> None:
    """Find anew how far a locked site's feeds reach, after some of its data was deleted."""
    channels = channel_store.of_sites(connection, [site.id], list(Feed))
    ends = ends_before(connection, {channel.id: now() for channel in channels if not channel.is_weather})
    days = {}
    for feed in Feed:
        if end := max((ends.get(channel.id, 0) for channel in channels if channel.feed == feed), default=0):
            days[feed] = int(reached_days(feed, np.array([end]), Column.of(pl.Series([site.timezone])))[0])
    presents.reset_reach(connection, tenant_id, site.id, days)


def reached_days(feed: Feed, ends: Ints, zones: Zones) -> Ints:
    """The last local day that readings or power have completed, or that a cycle or a signal has touched."""
    labels = zones.labels.to_list()
    # Nearly all sites end at the same few moments.
    keys, place = factorise(ends // MINUTE * len(labels) + zones.codes)
    moments = (divmod(key, len(labels)) for key in keys.tolist())
    ordinals = [date_of(minute * MINUTE, labels[zone] or "UTC").toordinal() for minute, zone in moments]
    day = np.array(ordinals, np.int64)[place] - EPOCH.toordinal()
    return day - 1 if feed in (Feed.READINGS, Feed.POWER) else day


def _sample_length(channel: Channel) -> int:
    """A sample takes no time, so a window must end just after it to hold it."""
    return int(channel.feed in (Feed.POWER, Feed.SIGNALS))
