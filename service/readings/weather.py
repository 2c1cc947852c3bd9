"""The outdoor temperatures of sites, from their weather stations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import compress
from operator import attrgetter, itemgetter

import numpy as np

from service.arrays import Dates, Floats, Ints
from service.clock.windows import Window
from service.distinct import Distinct
from service.readings.channel_sums import members
from service.readings.loader import WEATHER_CHANNEL, load_days, weather_sites
from service.readings.source import Source
from service.store.sites import Site

LEAST_OF_DAY = 0.75  # of its hours, for a mean temperature


def temperatures(source: Source, sites: Sequence[Site], dates: Dates, slots: int) -> Floats:
    """°C[site, day, slot] on each site's own clock, for its consecutive dates[site, day], or NaN."""
    degrees, series = _station_days(source, sites, dates, slots)
    return degrees[series]


def daily_temperatures(source: Source, sites: Sequence[Site], dates: Dates) -> Floats:
    """The mean °C[site, day] of each site's consecutive dates[site, day], or NaN."""
    degrees, series = _station_days(source, sites, dates, 24)
    hours = np.isfinite(degrees).sum(axis=2)
    return (np.nansum(degrees, axis=2) / np.where(hours >= LEAST_OF_DAY * 24, hours, np.nan))[series]


def _station_days(source: Source, sites: Sequence[Site], dates: Dates, slots: int) -> tuple[Floats, Ints]:
    """°C[series, day, slot] and each site's series: one for each station, zone and first day."""
    none, series = np.full((1, dates.shape[1], slots), np.nan, np.float32), np.zeros(len(sites), int)
    if not dates.size:
        return none, series
    stations = weather_sites(source, sites)
    has_any = source.wiring(stations).examples.array(lambda its: bool(members(its, WEATHER_CHANNEL)), bool)
    keys = zip(
        dates[:, 0].tolist(), map(attrgetter("id"), stations), map(attrgetter("timezone"), sites), strict=True
    )
    with_weather = np.flatnonzero(has_any)
    by_first: dict[date, list[Ints]] = defaultdict(list)
    for (first, *_), rows in Distinct.of(compress(keys, has_any)).groups():
        by_first[first].append(with_weather[rows])
    degrees = [none]
    for first, groups in by_first.items():
        on_clocks = [
            replace(stations[row], has_timezone=True, timezone=sites[row].timezone, occupied_since=None)
            for row in map(itemgetter(0), groups)
        ]
        for number, rows in enumerate(groups, sum(map(len, degrees))):
            series[rows] = number
        window = Window(first, first + timedelta(dates.shape[1]))
        degrees.append(load_days(source, on_clocks, window, WEATHER_CHANNEL, slots=slots).values)
    return np.concatenate(degrees), series
