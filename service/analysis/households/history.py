"""What a forecast may know: the five weeks before a day, and the simple profiles that they suggest."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from service.analysis.arrays import Floats, Ints, Mask

PROFILE_DAYS = 28
LOOKBACK = 35  # so that readings a week late still fill a profile
FEWEST_DAYS = 3
AGES = np.arange(LOOKBACK)
HEATS_BELOW, COOLS_ABOVE = 15, 21  # °C outdoors
SIMILAR_DEGREES = 2.5
TINY = 1e-6


class History(NamedTuple):
    """A case is one home before one day. Ages count back from 0, the day before."""

    kwh: Floats  # [case, age, slot], float32; NaN where unknown
    day_off: Mask  # [case, 1 + age]: the day itself, then the days before it
    temperature: Floats  # [case, 1 + age, slot], °C; NaN where unknown

    @classmethod
    def before(cls, homes: Ints, days: Ints, kwh: Floats, day_off: Mask, temperature: Floats) -> "History":
        """The cases (homes[case], days[case]) of arrays that start with [home, day]."""
        back = days[:, None] - np.arange(LOOKBACK + 1)
        at, early = (homes[:, None], back.clip(0)), (back < 0)[..., None]
        return cls(
            np.where(early, np.nan, kwh[at])[:, 1:],
            day_off[at],
            np.where(early, np.nan, temperature[at]).astype(np.float32),
        )

    def only(self, cases: Ints | Mask | slice) -> "History":
        return History(self.kwh[cases], self.day_off[cases], self.temperature[cases])

    def delayed(self, hours: Floats | float) -> "History":
        """Without the readings of the last hours[case] before the day."""
        slots = self.kwh.shape[2]
        unknown = hours_ago(slots) < np.reshape(hours, (-1, 1, 1))
        return self._replace(kwh=np.where(unknown, np.nan, self.kwh))

    @property
    def days(self) -> Ints:
        """[case]: how many days' readings the slot with the fewest has."""
        return (~np.isnan(self.kwh)).sum(axis=1).min(axis=1)

    @property
    def hours_late(self) -> Floats:
        """[case]: from the end of the last reading to the start of the day."""
        return np.where(np.isnan(self.kwh), np.inf, hours_ago(self.kwh.shape[2])).min(axis=(1, 2))

    @property
    def has_weather(self) -> Mask:
        """[case]: the day has a temperature, and so have a week of the days before it."""
        known = np.isfinite(self.temperature.sum(axis=2))
        return known[:, 0] & (known[:, 1:].sum(axis=1) >= 7)


def hours_ago(slots: int) -> Floats:
    """[age, slot]: from the end of each slot to the start of the day."""
    return ((AGES[:, None] + 1) * 24 - (np.arange(slots) + 1) * 24 / slots).astype(np.float32)


def day_weights(history: History) -> Floats:
    """[case, kind, age]: recent days at three speeds, like days at two, the weekday, and like weather."""
    off, warmth = history.day_off, history.temperature.mean(axis=2)
    alike = (off[:, 1:] == off[:, :1]) + 0.02
    weekday = alike * (AGES % 7 == 6) + 0.01
    as_warm = np.nan_to_num(np.exp(-np.square((warmth[:, 1:] - warmth[:, :1]) / SIMILAR_DEGREES))) + 0.01
    kinds = [(1, 1.5), (1, 4), (1, 14), (alike, 4), (alike, 14), (weekday, 21), (as_warm, 14)]
    weights = [np.broadcast_to(fit * 0.5 ** (AGES / half_life), alike.shape) for fit, half_life in kinds]
    return np.stack(weights, axis=1, dtype=np.float32)


class Profiles:
    """Summaries of a history with at least one reading a slot, as multiples of the home's 28-day mean.

    Arrays are [..., case, slot]. "The last 7 days" are a slot's last 7 readings, however late those are.
    """

    def __init__(self, history: History) -> None:
        self.history, self.day_weights = history, day_weights(history)
        self.has_weather = history.has_weather
        kwh = np.ascontiguousarray(history.kwh.transpose(0, 2, 1))  # [case, slot, age]
        self.known = ~np.isnan(kwh)
        self.count = self.known.sum(axis=2).clip(max=PROFILE_DAYS)
        latest = np.full_like(kwh, np.nan)
        latest[self.known.sum(axis=2, keepdims=True) > AGES] = kwh[self.known]
        latest = latest[..., :PROFILE_DAYS]
        # Sizes, since a home that exports has a net load around zero.
        self.scale = (
            (np.nansum(np.abs(latest), axis=2) / self.count)
            .mean(axis=1, keepdims=True)
            .clip(TINY)
            .astype(np.float32)
        )
        self.latest = latest / self.scale[..., None]  # [case, slot, day]
        self.past = np.where(self.known, kwh, 0) / self.scale[..., None]  # [case, slot, age]

    def quantiles(self, days: int, levels: tuple[float, ...]) -> Floats:
        """[level, case, slot], placed so that a new day falls below each as often as its level says."""
        ranked, count = np.sort(self.latest[..., :days], axis=2), self.count.clip(max=days)
        place = (np.reshape(levels, (-1, 1, 1)) * (count + 1) - 1).clip(0, count - 1).astype(np.float32)
        first = np.arange(count.size).reshape(count.shape) * days
        low, high = (ranked.take(first + edge(place).astype(int)) for edge in (np.floor, np.ceil))
        return low + (high - low) * (place - np.floor(place))

    def weighted_means(self, values: Floats) -> Floats:
        """[kind, case, slot]: means of values[case, slot, age] over the known days, by `day_weights`."""
        weights = self.day_weights.transpose(0, 2, 1)
        means = (values * self.known) @ weights / (self.known.astype(np.float32) @ weights)
        return np.ascontiguousarray(means.transpose(2, 0, 1))

    @cached_property
    def temperature(self) -> Floats:
        """[case, 1 + age, slot], with gaps filled by the slot's mean. Without weather it is always mild."""
        filled = np.full_like(self.history.temperature, (HEATS_BELOW + COOLS_ABOVE) / 2)
        known = self.history.temperature[self.has_weather]
        filled[self.has_weather] = np.where(np.isnan(known), np.nanmean(known, axis=1, keepdims=True), known)
        return filled

    def weather_effects(self, usual: Floats) -> Floats:
        """[kind, case, slot]: what the day's weather adds to each weighted mean, by the home's own response.

        `usual`[case, slot] is its mean. The response to cold and to heat is a ridge regression at each slot,
        steadied by the slots beside it.
        """
        effects = np.zeros((self.day_weights.shape[1], *usual.shape), np.float32)
        if not self.has_weather.any():
            return effects
        # A house follows the day's mean as much as the hour's temperature.
        felt = (self.temperature + self.temperature.mean(axis=2, keepdims=True)).transpose(0, 2, 1) / 2
        for degrees in ((HEATS_BELOW - felt).clip(0), (felt - COOLS_ABOVE).clip(0)):
            means = self.weighted_means(degrees[..., 1:])
            offsets = (degrees[..., 1:] - means[2][..., None]) * self.known
            together = smooth(np.einsum("csa,csa->cs", offsets, self.past - usual[..., None]))
            slope = together / (smooth(np.einsum("csa,csa->cs", offsets, offsets)) + 5)
            effects += slope * (degrees[..., 0] - means) * self.has_weather[:, None]
        return effects


def smooth(values: Floats) -> Floats:
    """The mean of values[..., slot] over five neighbouring slots."""
    slots = np.arange(values.shape[-1])
    near = (slots[:, None] - slots + 2) % len(slots) < 5
    return values @ (near / np.float32(5))
