"""The one loader: sites' readings as local days, or between given instants."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

from service.analysis.days import Days, DayState
from service.arrays import Floats, Ints
from service.clock.local_time import EPOCH, local_days, now, slot_edges
from service.clock.windows import Span, Window, moved_in
from service.distinct import Distinct
from service.readings.channel_sums import CONSUMPTION, NET, Quantity
from service.readings.meters import identities, meters_of
from service.readings.source import Source
from service.readings.usable_days import judge_days
from service.store.sites import Selection, Site

WEATHER_CHANNEL = "temperature"


def load_days(
    source: Source,
    sites: Sequence[Site],
    window: Window,
    quantity: Quantity = CONSUMPTION,
    *,
    slots: int = 24,
) -> Days:
    """`slots` is a multiple of 24."""
    meters = meters_of(source, sites, quantity)
    spans, zones = meters.extents.spans(window), meters.extents.clocks.map(attrgetter("timezone"))
    windows = Distinct.of(zip(zip(*spans.tolist(), strict=True), zones, strict=True))
    periods = Distinct.of(windows.map(lambda window: (window[1], *local_days(*window))))
    lengths = periods.array(itemgetter(2))
    shape, padding = (len(sites), lengths.max(initial=0)), lengths.max(initial=0) - lengths
    firsts = periods.array(lambda period: (period[1] - EPOCH.date()).days) - padding
    basis = np.empty(len(sites), object)
    days = Days(
        values=np.full((*shape, slots), np.nan, np.float32),
        dates=(firsts[:, None] + np.arange(shape[1])).astype("datetime64[D]"),
        state=np.full(shape, DayState.MISSING, np.uint8),
        measured=np.full(shape, np.nan),
        dead=np.zeros(shape, bool),
        basis=(),
        lacks_generation=np.zeros(len(sites), bool),
        data_through=np.zeros(len(sites), np.int64),
        data_end=meters.extents.ends.copy(),
        window_end=np.minimum(spans[1], now()),
        estimated=np.zeros(len(sites)),
    )
    if window.whole_days and not window.end:
        np.minimum(days.data_end, days.window_end, out=days.data_end)
    for rows, edges, summed, ends in meters.summed(
        source, spans, periods.map(lambda period: slot_edges(*period, slots))
    ):
        basis[rows], days.data_through[rows] = summed.basis, ends
        days.lacks_generation[rows] = summed.lacks_generation
        days.estimated[rows] = summed.binned.estimated.sum(1) / summed.binned.covered.sum(1).clip(1e-9)
        if len(edges) > 1:
            inside = np.s_[rows, padding[rows[0]] :]
            days.values[inside], days.state[inside], days.measured[inside], days.dead[inside] = judge_days(
                summed, edges, slots, whole_site=meters.whole_site[rows[0]]
            )
    _mark_events(days, sites, source.events(sites))
    return replace(days, basis=tuple(basis))


def shared_days(
    source: Source,
    sites: Sequence[Site],
    window: Window,
    quantity: Quantity = CONSUMPTION,
    *,
    slots: int = 24,
) -> Days:
    """As `load_days`, for windows that several steps of a refresh use. None of them may change the days."""
    key = Days, window, quantity, slots, *identities(sites)
    return source.once(key, lambda: load_days(source, sites, window, quantity, slots=slots))


def _mark_events(days: Days, sites: Sequence[Site], events: dict[int, list[Span]]) -> None:
    if not events:
        return
    spans = map(tuple, map(events.get, map(attrgetter("id"), sites), repeat(())))
    zones, rows_of_event = map(attrgetter("timezone"), sites), defaultdict(list)
    for (its_spans, zone), alike in Distinct.of(zip(spans, zones, strict=True)).groups():
        for span in its_spans:
            rows_of_event[span, zone].append(alike)
    for event, groups in rows_of_event.items():
        (first, length), rows = local_days(*event), np.concatenate(groups)
        day = (days.dates[rows] - np.datetime64(first)).astype(int)
        during = (day >= 0) & (day < length) & (days.state[rows] == DayState.USABLE)
        days.state[rows] = np.where(during, DayState.EVENT, days.state[rows])


class ActualNet(NamedTuple):
    """[site, interval]"""

    kwh: Floats  # what was measured, of import less export
    exported: Floats
    covered: Floats  # the share of the interval that had readings
    coarse: Floats  # the share that had readings of over two hours


def load_actual_net(source: Source, sites: Sequence[Site], edges: Ints) -> ActualNet:
    """Each site's net load between the same instants, with no estimate used and no gap filled."""
    net, meters = ActualNet(*np.zeros((4, len(sites), len(edges) - 1))), meters_of(source, sites, NET)
    spans = np.stack(
        [np.maximum(edges[0], meters.extents.clocks.array(moved_in)), np.full(len(sites), edges[-1])]
    )
    for rows, _, summed, _ in meters.summed(
        source, spans, Distinct([edges], np.zeros(len(sites), int)), actual_only=True
    ):
        binned = summed.binned
        net.kwh[rows], net.covered[rows], net.coarse[rows] = binned.amount, binned.covered, binned.coarse
        net.exported[rows] = 0 if summed.exported is None else summed.exported
    return net


def latest_data(source: Source, sites: Sequence[Site], quantity: Quantity = CONSUMPTION) -> list[int | None]:
    """Where each site's readings end."""
    return [end or None for end in meters_of(source, sites, quantity).extents.ends.tolist()]


def default_ends(
    source: Source, sites: Sequence[Site], quantity: Quantity = CONSUMPTION
) -> list[tuple[int, int]]:
    """For each site, where its readings end and where a default window does. Both are 0 without readings."""
    extents = meters_of(source, sites, quantity).extents
    return list(zip(extents.ends.tolist(), extents.spans(Window(default_days=1))[1].tolist(), strict=True))


def weather_sites(source: Source, sites: Sequence[Site]) -> list[Site]:
    """For each site, the one that holds its WEATHER_CHANNEL: its `weather_site`, or else itself."""
    names = list(map(attrgetter("weather_site"), sites))
    named = list(filter(None, set(names)))
    stations = {site.name: site for site in source.sites(Selection(names=named))} if named else {}
    return list(map(stations.get, names, sites))
