"""Strays: readings that are impossible, or far outside what their own channel shows in the weeks around them.

A level that a channel reaches on several days, or holds for hours, is real. So a new heat pump is believed
from its first day, and any rise by its fourth.
"""

import numpy as np

from service.analysis.faults import higher_neighbour, spikes
from service.analysis.readings import Readings
from service.analysis.streams import Streams
from service.arrays import Floats, Ints, Mask, kernel
from service.clock.units import DAY, HOUR
from service.distinct import Distinct

HISTORY = 28 * DAY  # to either side
DAYS_TO_BE_REAL = 3  # other days on which a level is reached
HOURS_TO_BE_REAL = 4  # in one day
FAR_KW, FAR_RATIO = 25, 5  # above anything that one household appliance draws
ABSURD_RATIO = 50
# A day's total that was sent as one interval is lone, above the usual peaks, and much of a usual day.
TOTAL_KW, TOTAL_RATIO, TOTAL_LONE_RATIO, TOTAL_SHARE = 5, 2.5, 5, 0.6
# What systems write for "no value". Each can also be a true reading, at a site that is large enough.
PLACEHOLDERS = np.array(
    [999, 999.9, 999.99, 999.999, 9999, 9999.9, 9999.99, 9999.999, 99999, 999999, 32767, 65535]
)
PLACEHOLDER_RATIO = 10
POSSIBLE = {"degC": (-90, 500), "persons": (0, np.inf)}
DAYS_THAT_SHOW_THE_USUAL = 7


def suspects(streams: Streams, units: Distinct[str | None]) -> Ints:
    """The rows that may have a stray. A look at all rows together clears nearly every one."""
    readings, is_energy = streams.readings, units.array(lambda unit: unit == "kWh", bool)
    size, shortest = streams.extremes.size, streams.extremes.shortest.clip(1)
    peak_kw = size * HOUR / shortest * is_energy
    doubted = (peak_kw > FAR_KW) | (size >= PLACEHOLDERS.min())
    doubted |= units.array(lambda unit: unit in POSSIBLE, bool)
    if len(high := np.flatnonzero(~doubted & (peak_kw > TOTAL_KW))):
        bounds, least_kwh = (streams.firsts[high], streams.ends[high]), TOTAL_KW * shortest[high] / HOUR
        doubted[high] = _has_day_total(readings.start, readings.value, *bounds, least_kwh)
    rows = np.flatnonzero(doubted).tolist()
    return np.array([row for row in rows if needs_history(streams[row], units[row])], int)


@kernel()
def _has_day_total(start: Ints, value: Floats, firsts: Ints, ends: Ints, least_kwh: Floats) -> Mask:
    """[row]: on some UTC day, one reading of at least so many kWh is much of all that the day has."""
    has_total = np.zeros(len(firsts), np.bool_)
    for row in range(len(firsts)):
        place = firsts[row]
        while place < ends[row]:
            midnight, most, total = (start[place] // DAY + 1) * DAY, 0.0, 0.0
            while place < ends[row] and start[place] < midnight:
                most, total, place = max(most, abs(value[place])), total + abs(value[place]), place + 1
            has_total[row] |= most >= max(least_kwh[row], TOTAL_SHARE * (total - most))
    return has_total


def needs_history(readings: Readings, unit: str | None) -> bool:
    """Whether any of a channel's intervals could be a stray. If so, `strays` needs HISTORY around them."""
    if not len(readings):
        return False
    low, high = POSSIBLE.get(unit or "", (-np.inf, np.inf))
    least, most = readings.value.min(), readings.value.max()
    size = max(most, -least)
    if least < low or most > high or (size >= PLACEHOLDERS.min() and _is_placeholder(readings).any()):
        return True
    if unit != "kWh" or size * HOUR <= TOTAL_KW * readings.duration.min():
        return False
    peaks = np.maximum.reduceat(_kw(readings), _day_starts(readings))
    return len(peaks) < DAYS_THAT_SHOW_THE_USUAL or peaks.max() > TOTAL_RATIO * np.median(peaks)


def strays(readings: Readings, unit: str | None) -> Mask:
    """Among one channel's intervals, in order of time."""
    low, high = POSSIBLE.get(unit or "", (-np.inf, np.inf))
    stray = (readings.value < low) | (readings.value > high)
    if not len(readings):
        return stray
    kw, placeholder, firsts = _kw(readings), _is_placeholder(readings), _day_starts(readings)
    ends, day = np.r_[firsts[1:], len(readings)], readings.start[firsts] // DAY
    credible_kw = np.where(placeholder, 0, kw)
    peaks = np.maximum.reduceat(credible_kw, firsts)
    totals = np.add.reduceat(credible_kw * readings.duration, firsts) / HOUR
    spike = spikes(readings) & (unit == "kWh")
    doubtful = np.logical_or.reduceat(placeholder | ((kw > TOTAL_KW) & (unit == "kWh")), firsts)
    firsts_near, ends_near = np.searchsorted(day, [day - HISTORY // DAY, day + HISTORY // DAY + 1])
    for row in np.flatnonzero(doubtful).tolist():
        today, near = slice(firsts[row], ends[row]), np.arange(firsts_near[row], ends_near[row])
        live = near[peaks[near] > 0]  # a dead meter's days say nothing of the site
        others = live[live != row]
        if placeholder[today].any():
            stray[today] |= placeholder[today] & (kw[today] > PLACEHOLDER_RATIO * _median(peaks[live]))
        if spike[today].any():
            stray[today] |= spike[today] & (kw[today] > TOTAL_RATIO * _median(peaks[others]))
        if unit == "kWh" and len(others) >= DAYS_TO_BE_REAL:
            reached = np.sort(peaks[others])[-DAYS_TO_BE_REAL]
            if kw[today].max() > TOTAL_RATIO * reached:
                stray[today] |= _far_above(readings, kw, today, reached, _median(totals[others]))
    return stray


def _far_above(readings: Readings, kw: Floats, today: slice, reached_kw: float, usual_kwh: float) -> Mask:
    """For one day's readings, given the power that other days reach and the energy that they usually have."""
    power, duration = kw[today], readings.duration[today]
    is_held = duration[power > reached_kw].sum() >= HOURS_TO_BE_REAL * HOUR
    far = power > max(FAR_KW, (ABSURD_RATIO if is_held else FAR_RATIO) * reached_kw)
    if is_held and far.any() and np.ptp(power[far]) and duration[far].sum() >= HOURS_TO_BE_REAL * HOUR:
        return np.zeros(len(power), bool)  # a site that was nearly idle has come into use
    lone = power > TOTAL_LONE_RATIO * higher_neighbour(kw, readings.channel, np.r_[today])
    kwh = power * duration / HOUR
    is_much_of_a_day = kwh >= TOTAL_SHARE * np.maximum(usual_kwh, kwh.sum() - kwh)
    return far | (lone & is_much_of_a_day & (power > max(TOTAL_KW, TOTAL_RATIO * reached_kw)))


def _median(values: Floats) -> float:
    return float(np.median(values)) if len(values) else 0


def _kw(readings: Readings) -> Floats:
    return np.abs(readings.value) * HOUR / readings.duration


def _is_placeholder(readings: Readings) -> Mask:
    return np.isin(np.abs(readings.value), PLACEHOLDERS)


def _day_starts(readings: Readings) -> Ints:
    """Where each UTC day's readings begin."""
    return np.flatnonzero(np.diff(readings.start // DAY, prepend=-1))
