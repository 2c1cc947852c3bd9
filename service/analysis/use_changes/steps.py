"""Lasting steps in a site's use.

At each day, the weeks from it on are compared with the weeks before, in one regression of log use on a step
and on what else could explain it: the weather model's expectation and the other sites' use.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from service.arrays import Floats, Mask, kernel

DAYS_BEFORE, DAYS_AFTER = 56, 42
FEWEST_BEFORE, FEWEST_AFTER = 12, 12  # measured days
FEWEST_AT_PEAK = 5  # so that a step that is too young to report is not dated earlier instead
LASTING_DAYS = 21  # until a step is this old, it may be a holiday or a cold spell
APART_DAYS = 14  # between two steps in one direction
LEAST_SIZE = 0.15
# A score is a step's size in standard deviations of what chance and DRIFT bring about.
POSSIBLE_SCORE, CLEAR_SCORE, CLEAR_WITHOUT_CAUSES = 1.35, 3.35, 3.8
SUDDENNESS_WEIGHT = 0.4  # in confirming a step. Ordinary life and the seasons change use gradually
FALL_WEIGHT = 0.85  # a fall of 40% is larger in logs than a rise of 40%
BLEND_WEIGHT, LOW_SHARPNESS_WEIGHT = 0.25, 0.6
DRIFT = 0.1  # in log use: how much ordinary life moves a home from one month to the next
ALIKE_DAYS = 2  # neighbouring days are alike, so this many count as one
TREND_PRIOR = 0.004  # log use a day. In dating a step, a slope of about this much may explain a part of it
# The response that is assumed to each cause, where the other is known too and where it is not.
WEATHER_SHARES, OTHERS_SHARES = (0.0, 0.5), (0.9, 1.0)
WEATHER_PRIOR, OTHERS_PRIOR = 0.3, 0.5  # how far a site's response may be from the one that is assumed
LOW_FLOOR = 0.03  # of the mean load: added to the low hours, which may be zero
LEAST_NOISE = 0.04
WEEKDAY_SHRINKAGE = 4  # days


class Steps(NamedTuple):
    """[site, day]"""

    confirmed: Mask  # a step begins there that is clear
    possible: Mask  # one that is not, and is still too young to be dismissed
    size: Floats  # the share by which use rose from that day on; negative for a fall


def find_steps(kwh: Floats, low_kw: Floats, weather: Floats, others: Floats) -> Steps:
    """All are [site, day]. `weather` and `others` are logs, centred on 0, and 0 throughout where unknown.

    The low hours vary less than the total, so they help to date a step and to tell it from a few busy days.
    The total gives its size, and can show one by itself, as when a car is charged each evening.
    """
    has_weather, has_others = (part.any(axis=1, keepdims=True) for part in (weather, others))
    # The weather model saw the step and took a part of it for heating, so it is believed only in part.
    assumed = np.where(has_others, *WEATHER_SHARES) * weather + np.where(has_weather, *OTHERS_SHARES) * others
    total = _without_weekdays(np.log(kwh) - assumed)
    low = _without_weekdays(np.log(low_kw.clip(0) + LOW_FLOOR * mean_of_days(kwh) / 24) - assumed)
    low_share = 2 / (2 + np.square(_noise(low) / _noise(total)))
    blend = total + np.nan_to_num(low_share * (low - total))

    step, blend_step = (_regress(values, weather, others) for values in (total, blend))
    sharp, sharp_low = (_regress(values, weather, others, trend=TREND_PRIOR).t for values in (total, low))
    sharpness = np.hypot(sharp, np.sqrt(LOW_SHARPNESS_WEIGHT) * sharp_low * (sharp * sharp_low > 0))
    age = kwh.shape[1] - np.arange(kwh.shape[1])
    later_days = np.isfinite(total)[:, ::-1].cumsum(axis=1)[:, ::-1]
    size, sign = np.expm1(step.size), np.sign(sharp + sharp_low / 2)
    begins = _peaks(sign * sharpness) | _peaks(-sign * sharpness)
    begins &= (sign * size > LEAST_SIZE) & (age >= LASTING_DAYS) & (later_days >= FEWEST_AFTER)

    weight = np.where(sign > 0, 1, -FALL_WEIGHT)
    score = weight * (step.score + BLEND_WEIGHT * (blend_step.score - step.score))
    begins &= score > POSSIBLE_SCORE
    clear = np.where(has_weather | has_others, CLEAR_SCORE, CLEAR_WITHOUT_CAUSES)
    confirmed = score + SUDDENNESS_WEIGHT * weight * sharp > clear
    return Steps(begins & confirmed, begins & ~confirmed & (age < DAYS_AFTER), size)


def mean_of_days(values: Floats) -> Floats:
    """[site, 1]: of the known values[site, day], or NaN."""
    known = np.isfinite(values).sum(axis=1, keepdims=True)
    return np.nansum(values, axis=1, keepdims=True) / np.where(known, known, np.nan)


def _without_weekdays(values: Floats) -> Floats:
    """values[site, day] about the site's mean for each day of the week."""
    centred, weekday = values - mean_of_days(values), np.arange(values.shape[1]) % 7
    is_weekday, known = np.eye(7)[weekday], np.isfinite(centred)
    effect = np.where(known, centred, 0) @ is_weekday / (known @ is_weekday + WEEKDAY_SHRINKAGE)
    return centred - effect[:, weekday]


def _noise(values: Floats) -> Floats:
    """[site, 1]: the standard deviation of a day, from differences, which a step hardly touches."""
    return np.hypot(mean_of_days(np.abs(values[:, 3:] - values[:, :-3])) * np.sqrt(np.pi) / 2, LEAST_NOISE)


def _peaks(sharpness: Floats) -> Mask:
    return (sharpness > 0) & (sharpness == maximum_filter1d(sharpness, 2 * APART_DAYS + 1, mode="constant"))


class _Step(NamedTuple):
    """[site, day]: a step there, in log use. It is 0 with an infinite error where there are too few days."""

    size: Floats
    error: Floats

    @property
    def t(self) -> Floats:
        return self.size / self.error

    @property
    def score(self) -> Floats:
        return self.size / np.sqrt(np.square(self.error) + DRIFT**2)


def _regress(values: Floats, weather: Floats, others: Floats, *, trend: float = 1e-6) -> _Step:
    step = _Step(np.zeros(values.shape), np.full(values.shape, np.inf))
    penalties = ALIKE_DAYS * np.square(_noise(values) / [WEATHER_PRIOR, OTHERS_PRIOR, trend, 1])
    _slide(values, weather, others, penalties, step.size, step.error)
    return step


@kernel()
def _slide(
    values: Floats, weather: Floats, others: Floats, penalties: Floats, size: Floats, error: Floats
) -> None:
    """A ridge regression at each day, from running sums of products.

    Its columns are a constant, `weather`, `others`, the day, the values and the step. penalties[site] has one
    for each of the three causes, and then the variance of a day.
    """
    days = values.shape[1]
    sums, row, products = np.zeros((days + 1, 5, 5)), np.ones(5), np.zeros((6, 6))
    for site in range(len(values)):
        for day in range(days):
            row[1], row[2], row[3] = weather[site, day], others[site, day], day
            row[4] = values[site, day]
            is_known = not np.isnan(row[4])
            for i in range(5):
                for j in range(i, 5):
                    sums[day + 1, i, j] = sums[day, i, j] + (row[i] * row[j] if is_known else 0.0)
        for day in range(days):
            first, end = max(day - DAYS_BEFORE, 0), min(day + DAYS_AFTER, days)
            before, after = sums[day, 0, 0] - sums[first, 0, 0], sums[end, 0, 0] - sums[day, 0, 0]
            if before < FEWEST_BEFORE or after < FEWEST_AT_PEAK or sums[day + 1, 0, 0] == sums[day, 0, 0]:
                continue
            for i in range(5):
                for j in range(i, 5):
                    products[i, j] = sums[end, i, j] - sums[first, i, j]
                products[i, 5] = sums[end, 0, i] - sums[day, 0, i]
            products[5, 5] = after
            for cause in range(3):
                products[cause + 1, cause + 1] += penalties[site, cause]
            for pivot in range(4):  # leaves what the constant and the causes do not explain
                for i in range(pivot + 1, 6):
                    factor = products[pivot, i] / products[pivot, pivot]
                    for j in range(i, 6):
                        products[i, j] -= factor * products[pivot, j]
            if products[5, 5] > 0:
                size[site, day] = products[4, 5] / products[5, 5]
                error[site, day] = np.sqrt(penalties[site, 3] / products[5, 5])
