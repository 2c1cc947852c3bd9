"""Readings read back: one channel or one sum, per interval of any length."""

from dataclasses import dataclass

import numpy as np

from service.analysis.readings import Measure, Readings, Role
from service.analysis.resampling import Binned
from service.arrays import Ints
from service.clock.local_time import instant, local_days, now, slot_edges
from service.clock.units import DAY, MINUTE
from service.clock.windows import LONGEST_WINDOW_DAYS, Span, Window
from service.errors import InsufficientData, NotFound, NoTimezone, TooLarge
from service.memory_claims import require_memory
from service.readings.channel_sums import SUMS, add_once, combine, members, quantity_named, wired_alike
from service.readings.source import Reach, Source
from service.readings.wanted import Wanted
from service.readings.wiring import Wiring
from service.store.channels import Channel
from service.store.sites import Site

MAX_INTERVALS = 2_000_000
PER_VALUE_READ = 120  # bytes, with the reply
USUAL_RESOLUTIONS = np.array([1, 2, 5, 10, 15, 30, 60, 1440]) * MINUTE


@dataclass(frozen=True)
class Series:
    edges: Ints
    resolution: int
    unit: str
    basis: str
    binned: Binned
    channel: Channel | None = None  # when the values are one channel's, as sent


def read_series(
    source: Source,
    site: Site,
    name: str | None,
    window: Window,
    resolution: int | None,
    *,
    raw: bool,
) -> Series:
    """`name` is a channel or else a sum. Without it, the import channels are added as sent."""
    all_channels = source.channels([site])[site.id]
    quantity = quantity_named(all_channels, name) if name else Role.IMPORT
    channels = members(all_channels, quantity)
    if not channels and quantity not in SUMS:
        named = [channel.name for channel in all_channels]
        raise NotFound(f"Site {site.name!r} has no channel {name!r}.", channels=named)
    lacks = None
    if not channels and (others := [channel.name for channel in all_channels if channel.unit]):
        detail = f"The site has no {name or 'import'} channel. Name one with `channel`."
        lacks = InsufficientData(detail, channels=others)
        # Under any name, an import channel's negative values are export.
        if quantity != Role.EXPORT or not (channels := members(all_channels, Role.IMPORT)):
            raise lacks
    wiring = Wiring.of([channels])
    needs_extents = len(channels) > 1 or not (window.start and window.end)
    extents = source.stored_extents(wiring.channels) if needs_extents else {}
    extent = Reach(extents, {}).extent(channels)
    # All that is stored, unless a reading with a wrong date would push the rest out of the window.
    if extent and not window.end and (extent[1] > now() or extent[1] - extent[0] > LONGEST_WINDOW_DAYS * DAY):
        extent = source.reach(channels).extent(channels) or extent
    start, end = window.at(site, extent, present_occupants=False)
    if resolution == DAY and not site.has_timezone:
        raise NoTimezone
    # A register has no resolution, and may be read every minute.
    steps = (min(channel.resolution or MINUTE, resolution or DAY) for channel in channels)
    require_memory(PER_VALUE_READ * sum((end - start) // step for step in steps))
    used = source.used(Wanted.of(dict.fromkeys(channels, (start, end))), raw=raw)
    if lacks and not (used.readings.value < 0).any():
        raise lacks
    native = max(
        (_native_resolution(channel, used[row]) for row, channel in enumerate(channels)), default=30 * MINUTE
    )
    resolution = resolution or native
    as_sent = resolution == native and all(channel.measure == Measure.INTERVAL for channel in channels)
    edges = _edges(site.timezone, (start, end), resolution, keep_start=as_sent or window.start is not None)
    unit = (channels[0].unit if channels else None) or "kWh"
    since = np.array([extents.get(channel.id, (0, 0))[0] for channel in channels], np.int64)
    ((_, meters),) = wired_alike(wiring, used, since)
    if meters and (
        isinstance(quantity, Channel)
        or not (name or any(channel.signed or channel.role != Role.IMPORT for channel in channels))
    ):
        added = add_once(edges, meters, lambda meter, counted: meter.onto(edges, counted))
        only_channel = channels[0] if len(channels) == 1 else None
        return Series(edges, resolution, unit, name or Role.IMPORT, added[0], only_channel)
    summed = combine(quantity, meters, edges, sites=1)
    return Series(edges, resolution, unit, summed.basis, summed.binned[0])


def _native_resolution(channel: Channel, intervals: Readings) -> int:
    """The coarsest in the window, so that no detail is made up. Register reads are never quite regular."""
    if not len(intervals):
        return min(channel.resolution or 30 * MINUTE, DAY)
    if channel.measure == Measure.REGISTER:
        return int(
            USUAL_RESOLUTIONS[np.abs(np.log(USUAL_RESOLUTIONS / np.median(intervals.duration))).argmin()]
        )
    longest = int(intervals.duration.max())
    return DAY if longest >= 23 * 60 * MINUTE else longest


def _edges(timezone: str, span: Span, resolution: int, *, keep_start: bool) -> Ints:
    start, end = span
    if start == end:
        return np.array([start])
    first, days = local_days(span, timezone)
    midnight = instant(first, timezone)
    if not keep_start:
        start -= (start - midnight) % resolution
    if resolution == DAY and start == midnight:
        return slot_edges(timezone, first, days, 1)
    count = -((start - end) // resolution)
    if count > MAX_INTERVALS:
        raise TooLarge(
            f"That is {count:,} intervals, and a reply holds up to {MAX_INTERVALS:,}. Ask for fewer."
        )
    return start + resolution * np.arange(count + 1)
