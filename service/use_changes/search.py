"""Searching a window of stored readings for changes of use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.analysis.days import Days, DayState
from service.analysis.use_changes.changes import FEWEST_OTHERS, Changes, find_changes
from service.analysis.use_changes.daily_features import DailyFeatures
from service.analysis.use_changes.vacancy import FEWEST_QUIET_DAYS
from service.arrays import Ints, Mask
from service.clock.calendar import Calendar, by_calendar
from service.clock.windows import Window
from service.readings.loader import load_days
from service.readings.source import Source
from service.readings.weather import daily_temperatures
from service.store.sites import Site
from service.use_changes.other_sites import course_of_others
from service.use_changes.replies import UseChange
from service.warnings import DataWarning

NO_WEATHER = DataWarning(
    code="no-weather",
    detail="Weather was not allowed for, as most days have no temperature. Give the site a `weather_site`.",
)
NO_OTHERS = DataWarning(
    code="no-other-sites",
    detail=f"Seasons and holidays were not allowed for. That needs the readings of {FEWEST_OTHERS} sites "
    "with the same time zone, weather site and kind.",
)
COARSE = DataWarning(
    code="coarse-readings",
    detail="Its readings are too long to show a flat load, so only a deep or steady fall is a vacancy. "
    "Electric heating that is switched off can look the same.",
)
DEAD_METER = DataWarning(
    code="dead-meter",
    detail=f"Its last {FEWEST_QUIET_DAYS} days show no use at all. Readings cannot tell a dead meter from an "
    "empty site with its power off, so those days were left out.",
)


@dataclass(frozen=True)
class Search:
    """Of a batch of sites."""

    days: Days
    features: DailyFeatures
    changes: Changes
    has_others: Mask  # [site]

    @classmethod
    def of(cls, source: Source, sites: Sequence[Site], window: Window) -> "Search":
        days = load_days(source, sites, window)
        features = DailyFeatures.of(days)
        known = np.isfinite(features.kwh)
        lengths = np.where(
            known.any(axis=1), days.inside.sum(axis=1) if window.start else window.default_days, 0
        )
        others = course_of_others(source, sites, days.dates, lengths.tolist())
        has_others = (2 * (known & np.isfinite(others)).sum(axis=1) >= known.sum(axis=1)) & known.any(axis=1)
        others[~has_others] = np.nan
        others[~days.inside] = np.nan
        temperature = daily_temperatures(source, sites, days.dates)
        day_off = by_calendar(Calendar.is_day_off, [site.calendar for site in sites], days.dates)
        return cls(days, features, find_changes(features, temperature, day_off, others), has_others)

    @cached_property
    def measured_days(self) -> Ints:
        """[site]"""
        return np.isfinite(self.features.kwh).sum(axis=1)

    def items(self, row: int) -> list[UseChange]:
        found = self.changes.by_site.get(row, ())
        return [UseChange.of(change, self.days.dates[row, change.day].item()) for change in found]

    def warnings(self, row: int) -> list[DataWarning]:
        return [warning for warning, sites in self._warned if sites[row]]

    @cached_property
    def _warned(self) -> list[tuple[DataWarning, Mask]]:
        return [
            (NO_WEATHER, ~self.changes.has_weather),
            (NO_OTHERS, ~self.has_others),
            (COARSE, 2 * self.features.coarse.sum(axis=1) > self.measured_days),
            (DEAD_METER, (self.days.state[:, -FEWEST_QUIET_DAYS:] == DayState.INACTIVE).all(axis=1)),
        ]
