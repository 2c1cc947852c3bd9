"""An office's hours: which of them count, and what a meter or a door counter really saw in them."""

from dataclasses import dataclass

import numpy as np

from service.analysis.arrays import Floats, Mask, ranges, runs
from service.analysis.days import Days, DayState

LONGEST_CLOSURE = 21  # days; a meter that shows nothing for longer has stopped reporting
AT_REST = 0.02  # a meter rests if a usual day has an hour below this share of its peak
HOURS = np.arange(24)


@dataclass(frozen=True, slots=True)
class WorkingHours:
    """From the hour that begins at `start` to the one that begins at `end`: 6 to 21 is 16 hours."""

    start: int = 6
    end: int = 21

    @property
    def mask(self) -> Mask:
        """[hour]"""
        return (self.start <= HOURS) & (self.end >= HOURS)

    @property
    def core(self) -> Mask:
        """[hour]: the eight working hours in the middle, when anyone who comes is in. 09:00 to 17:00."""
        first = (self.start + self.end) // 2 - 4
        return self.mask & (first <= HOURS) & (first + 8 > HOURS)


def measured_hours(days: Days) -> Floats:
    """[day, hour] of the batch's one site, with NaN wherever a value says nothing about people.

    Zeros are an outage at a meter that never rests. At one that does, such as water or a head count, they
    are an empty office, unless they go on for weeks.
    """
    values, state = days.values[0].astype(np.float64), days.state[0]
    values[(state == DayState.COARSE) | (state == DayState.MISSING)] = np.nan
    usable = values[state == DayState.USABLE]
    if len(usable) and np.median(usable.min(axis=1) - AT_REST * usable.max(axis=1)) > 0:
        values[(values == 0) & (state != DayState.USABLE)[:, None]] = np.nan
        values[state == DayState.INACTIVE] = np.nan
    reporting = np.flatnonzero(state != DayState.MISSING)
    starts, ends = runs(state[reporting] == DayState.INACTIVE)
    dead = ends - starts > LONGEST_CLOSURE
    values[reporting[ranges(starts[dead], (ends - starts)[dead])]] = np.nan
    return values


def head_counts(entries: Floats, exits: Floats) -> Floats:
    """Mean persons [day, slot], from those who passed the doors in each [day, slot].

    Counters miss people, so the count starts afresh at midnight and never falls below zero. After a gap it
    is unknown until the next midnight.
    """
    balance = np.cumsum(np.pad(entries - exits, ((0, 0), (1, 0))), axis=1)
    inside = balance - np.minimum.accumulate(balance, axis=1)
    return (inside[:, :-1] + inside[:, 1:]) / 2
