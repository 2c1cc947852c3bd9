"""Changes of use: vacancies, returns and lasting steps, after allowing for weather and other sites."""

from collections import defaultdict
from typing import Literal, NamedTuple

import numpy as np

from service.analysis.use_changes.daily_features import DailyFeatures
from service.analysis.use_changes.steps import find_steps, mean_of_days
from service.analysis.use_changes.vacancy import vacant_days
from service.analysis.use_changes.weather_model import WeatherModel
from service.arrays import Floats, Mask

ChangeName = Literal["vacant", "reoccupied", "higher", "lower"]

FEWEST_OTHERS = 6  # with a day's use, for the day to be compared
LEAST_EXPECTED = 0.15  # of the mean use. The model may expect less than nothing of a mild day off
COMPARED_DAYS = 28  # on each side of a change, for its kWh a day


class DayChange(NamedTuple):
    day: int
    change: ChangeName
    size: float | None  # the share by which use changed; None for a site that was empty from the first day
    kwh_before: float | None  # a day, as measured
    kwh_after: float | None
    confirmed: bool = True


class Changes(NamedTuple):
    by_site: dict[int, list[DayChange]]  # for the rows that have any, oldest first
    has_weather: Mask  # [site]


def common_course(features: DailyFeatures) -> Floats:
    """[day]: the log of what the middle half of some sites used, each about its own mean, or NaN."""
    _, quiet = vacant_days(features)
    logs = np.log(np.where(quiet, np.nan, features.kwh))
    ordered = np.sort(logs - mean_of_days(logs), axis=0).T  # [day, rank], with NaN last
    sites, rank = np.isfinite(ordered).sum(axis=1, keepdims=True), np.arange(len(logs))
    middle = (rank >= sites // 4) & (rank < sites - sites // 4) & (sites >= FEWEST_OTHERS)
    return mean_of_days(np.where(middle, ordered, np.nan))[:, 0]


def find_changes(features: DailyFeatures, temperature: Floats, day_off: Mask, others: Floats) -> Changes:
    """All are [site, day]. `others` is the `common_course` of each site's fleet."""
    if not features.kwh.size:
        return Changes({}, np.zeros(len(others), bool))
    kwh, others = features.kwh, _bridged(others)
    vacant, quiet = vacant_days(features, others)
    occupied = np.where(vacant | quiet, np.nan, kwh)
    model, mean = WeatherModel.fit(occupied, temperature, day_off), mean_of_days(occupied)
    expected = model.expected(temperature, np.zeros_like(day_off))
    weather = _bridged(np.log(np.maximum(expected / mean, LEAST_EXPECTED)))
    weather[model.explained == 0] = 0
    if len(rows := np.flatnonzero(vacant.any(axis=1) & weather.any(axis=1))):
        # A heater that is switched off in a mild week leaves the home occupied.
        vacant[rows], quiet[rows] = vacant_days(features.of_sites(rows), weather[rows])
    occupied, low = (np.where(vacant | quiet, np.nan, part) for part in (kwh, features.low_kw))
    steps = find_steps(occupied, low, weather, others)
    turns = np.diff(vacant, axis=1, prepend=False)

    empty, lived_in = np.where(vacant, kwh, np.nan), np.where(vacant, np.nan, kwh)
    by_site, stepped = defaultdict(list), steps.confirmed | steps.possible
    for row, day in np.argwhere(turns | stepped).tolist():
        if turns[row, day]:
            has_left = vacant[row, day]
            was, is_now = (lived_in, empty) if has_left else (empty, lived_in)
            before, after = _sides(was[row], is_now[row], day)
            ratio = after / before - 1 if before and after else None
            by_site[row].append(DayChange(day, "vacant" if has_left else "reoccupied", ratio, before, after))
        if stepped[row, day]:
            size, sides = float(steps.size[row, day]), _sides(occupied[row], occupied[row], day)
            is_confirmed = bool(steps.confirmed[row, day])
            by_site[row].append(DayChange(day, "higher" if size > 0 else "lower", size, *sides, is_confirmed))
    return Changes(dict(by_site), model.has_weather)


def _sides(before: Floats, after: Floats, day: int) -> tuple[float | None, float | None]:
    """The mean of the known kWh[day] in the weeks before a day, and of others from it on."""
    sides = before[max(day - COMPARED_DAYS, 0) : day], after[day : day + COMPARED_DAYS]
    earlier, later = (side[np.isfinite(side)] for side in sides)
    return float(earlier.mean()) if len(earlier) else None, float(later.mean()) if len(later) else None


def _bridged(logs: Floats) -> Floats:
    """logs[site, day] about their mean. An unknown day counts as the last known one, or else the first."""
    known = np.isfinite(logs)
    if not known.all():
        first = known.argmax(axis=1, keepdims=True)
        last_known = np.maximum.accumulate(np.where(known, np.arange(logs.shape[1]), first), axis=1)
        logs = np.nan_to_num(np.take_along_axis(logs, last_known, axis=1))
    return logs - mean_of_days(logs)
