"""A plug's power samples: how long each one holds, where the outages are, and what counts as switched on."""

import numpy as np

from service.analysis.appliances.periods import Periods
from service.analysis.arrays import DAY, HOUR, MINUTE, Floats, Ints

# A silence is the plug's own pace, and no outage, when a step beside it is at least a third as long.
PACE_RATIO = 3
SLOWEST_PACE = 3 * HOUR

STANDBY_SLOT = 10 * MINUTE
STANDBY_QUANTILE = 0.1
# Standby wanders with voltage and temperature, so running starts well above it.
STANDBY_FACTOR, STANDBY_MARGIN_W = 1.25, 5.0


def observed_periods(time: Ints, longest_gap: int) -> Periods:
    """The time that samples speak for. Each holds until the next; the last before an outage, for one step."""
    if len(time) < 2:
        return Periods.covering([], [])
    steps = np.diff(time)
    long = np.flatnonzero(steps > longest_gap)
    before = np.where(long > 0, steps[long - 1], 0)
    after = np.where(long + 1 < len(steps), steps[(long + 1) % len(steps)], 0)
    outages = long[steps[long] > np.minimum(PACE_RATIO * np.maximum(before, after), SLOWEST_PACE)]
    first, last = np.append(0, outages + 1), np.append(outages, len(steps))
    held = np.where(last > first, np.minimum(steps[last - 1], longest_gap), 0)
    return Periods.covering(time[first], time[last] + held)


def holds_until(time: Ints, samples: Ints, observed: Periods) -> Ints:
    """When each of the chosen samples stops speaking for the plug."""
    following = np.where(
        samples + 1 < len(time), time[np.minimum(samples + 1, len(time) - 1)], observed.end[-1]
    )
    period = np.maximum(np.searchsorted(observed.start, time[samples], "right") - 1, 0)
    alone = time[samples] < observed.start[0]
    return np.where(alone, time[samples], np.clip(observed.end[period], time[samples], following))


def daily_standby(time: Ints, watts: Floats) -> tuple[Ints, Floats]:
    """The UTC days that have samples, and the level in W that each stays under in its quietest tenth.

    Taking it by the day follows a plug that drifts, and makes cycles the same whatever range is asked for.
    """
    if (time[-1] - time[0]) // STANDBY_SLOT < len(time):
        edges = np.arange(time[0] // STANDBY_SLOT, time[-1] // STANDBY_SLOT + 1) * STANDBY_SLOT
        firsts = np.searchsorted(time, edges)
        firsts = firsts[np.diff(firsts, prepend=-1) > 0]
    else:
        firsts = np.flatnonzero(np.diff(time // STANDBY_SLOT, prepend=time[0] // STANDBY_SLOT - 1))
    day, slot = np.divmod(time[firsts] // STANDBY_SLOT, DAY // STANDBY_SLOT)
    days, counts = np.unique(day, return_counts=True)
    peaks = np.full((len(days), DAY // STANDBY_SLOT), np.inf)
    peaks[np.repeat(np.arange(len(days)), counts), slot] = np.maximum.reduceat(watts, firsts)
    peaks.sort(axis=1)
    return days, peaks[np.arange(len(days)), (counts * STANDBY_QUANTILE).astype(int)]


def threshold_above(standby: Floats, threshold_w: float, highest_standby_w: float) -> Floats:
    """The power in W above which a plug with this resting level is running."""
    is_standby = (standby > 0) & (standby <= highest_standby_w)
    return np.maximum(threshold_w, np.where(is_standby, standby * STANDBY_FACTOR + STANDBY_MARGIN_W, 0))
