"""Days on each site's own clock: the form in which every model sees meter readings."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from service.arrays import Dates, Floats, Ints, Mask
from service.clock.units import DAY


class DayState(IntEnum):
    """Whether a day is usable and, if not, why."""

    USABLE = 0
    MISSING = 1  # no readings at all
    INCOMPLETE = 2  # gaps too long to fill
    COARSE = 3  # readings too long to show a shape
    INACTIVE = 4  # zeros, or noise around zero
    OUTAGE = 5  # hours of zeros at a meter that otherwise never rests
    EVENT = 6  # a demand-response event changed the day


STATE_NAMES = np.array([state.name.lower() for state in DayState], object)


@dataclass(frozen=True)
class Days:
    """A batch of sites over equally many consecutive local days. Shorter windows are padded at the front.

    Every day has the same number of slots, also when the clocks change. Short gaps are filled and long
    ones are NaN, so a usable day holds no NaN, and an unusable one holds whatever was measured.
    """

    values: Floats  # [site, day, slot], float32: kWh or m3 per slot, or the mean of persons or °C
    dates: Dates  # [site, day], datetime64[D]; the same for all sites when the window is given
    state: Ints  # [site, day], a DayState
    measured: Floats  # [site, day]: the share of the day that had readings; NaN for padding
    dead: Mask  # [site, day]: inactive or with an outage, even where another state takes precedence
    basis: tuple[str, ...]  # [site]: what the values are, such as "import" or "import+generation-export"
    lacks_generation: Mask  # [site]: it exports, and its generation is not metered
    data_through: Ints  # [site]: the end of the last reading in the window, or 0
    data_end: Ints  # [site]: the end of its last reading, wherever the window is, or 0
    window_end: Ints  # [site]: at the latest, now
    estimated: Floats  # [site]: the share of the measured time that had estimates

    @cached_property
    def usable(self) -> Mask:
        """[site, day]"""
        return self.state == DayState.USABLE

    @cached_property
    def inside(self) -> Mask:
        """[site, day]: the day belongs to the site's window, and is not padding."""
        return ~np.isnan(self.measured)

    @cached_property
    def silent_days(self) -> Ints:
        """[site]: the whole days from its last reading to the window's end."""
        return np.where(self.data_end > 0, (self.window_end - self.data_end).clip(0) // DAY, 0)

    @cached_property
    def coverage(self) -> Floats:
        """[site]: the share of the window that had readings."""
        return np.nansum(self.measured, axis=1) / np.maximum(self.inside.sum(axis=1), 1)

    @cached_property
    def state_counts(self) -> Ints:
        """[site, DayState]: the days of its window."""
        keys = np.arange(len(self.state))[:, None] * len(DayState) + self.state
        return np.bincount(keys[self.inside], minlength=len(keys) * len(DayState)).reshape(-1, len(DayState))

    @cached_property
    def listed_counts(self) -> list[tuple[int, ...]]:
        """`state_counts`, for looking at one site after another."""
        return list(map(tuple, self.state_counts.tolist()))
