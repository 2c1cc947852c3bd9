"""The few numbers of each day that changes of use are read from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.analysis.days import Days, DayState
from service.arrays import Floats, Ints, Mask

LOW_HOURS = 8
WAKING_HOUR = 7  # the first, when storage heaters and boilers on a night rate have finished
# A day with an outage counts, since an empty home may use too little for its meter to tick every hour.
WHOLE_STATES = [DayState.USABLE, DayState.COARSE, DayState.OUTAGE]


@dataclass(frozen=True)
class DailyFeatures:
    """Each is [site, day], and NaN where unknown."""

    hours: Floats  # kWh[site, day, hour]
    whole: Mask  # the day's total is known
    coarse: Mask  # and nothing but its total

    @classmethod
    def of(cls, days: Days) -> "DailyFeatures":
        hours, coarse = days.values, days.state == DayState.COARSE
        if (slots := hours.shape[2]) != 24:
            hours = np.einsum("sdhi->sdh", hours.reshape(*hours.shape[:2], 24, slots // 24))
        return cls(hours, np.isin(days.state, WHOLE_STATES), coarse)

    def of_sites(self, rows: Ints) -> "DailyFeatures":
        return DailyFeatures(self.hours[rows], self.whole[rows], self.coarse[rows])

    @cached_property
    def kwh(self) -> Floats:
        total = np.einsum("sdh->sd", self.hours).astype(float)
        return np.where(self.whole & (total > 0), total, np.nan)

    @cached_property
    def swing_kw(self) -> Floats:
        """The standard deviation of the day's hours."""
        variance = np.einsum("sdh,sdh->sd", self.hours, self.hours) / 24 - np.square(self.kwh / 24)
        return np.where(self.coarse, np.nan, np.sqrt(variance.clip(0)))

    @cached_property
    def waking_kw(self) -> Floats:
        """The mean of the hours from WAKING_HOUR on."""
        waking = np.einsum("sdh->sd", self.hours[..., WAKING_HOUR:]).astype(float)
        return np.where(np.isnan(self.swing_kw), np.nan, waking / (24 - WAKING_HOUR))

    @cached_property
    def low_kw(self) -> Floats:
        """The mean of the day's LOW_HOURS lowest hours."""
        lowest = np.einsum("sdh->sd", np.sort(self.hours, axis=2)[..., :LOW_HOURS]).astype(float)
        return np.where(np.isnan(self.swing_kw), np.nan, lowest / LOW_HOURS)
