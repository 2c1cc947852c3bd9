"""Whether a home heats or cools with electricity, going by its weather model.

Lights and a furnace's fan follow the cold too, so a slope is not enough: it must make up much of the home's
use, and explain much of how that varies.
"""

from typing import NamedTuple

import numpy as np

from service.analysis.end_uses.odds import USUAL_SHARE, Evidence, log_ratio, probability_of
from service.analysis.use_changes.weather_model import WeatherModel
from service.arrays import Floats, Mask

FEWEST_DAYS_FOR_WEATHER = 28
WHOLE_YEAR_DAYS = 300  # with fewer, a season may be missing
LEAST_RANGE = 7  # °C between the coldest and the warmest day
DAILY_KWH = 3, 60  # the homes that the odds were fitted on say nothing of smaller or larger ones


class Side(NamedTuple):
    name: str
    sign: int  # of the temperatures that call for it
    needs: float  # °C that some day must have reached
    rests_at: float  # °C that some day must have come back to, to show the load without it
    usual_balance: float


HEATING, COOLING = Side("heating", -1, 12, 13, 15), Side("cooling", 1, 20, 20, 20)


class WeatherLoad(NamedTuple):
    """[site]: heating, or cooling."""

    side: Side
    evidence: Evidence
    varied: Mask  # the period had days enough, of different temperatures
    was_called_for: Mask  # and some on which it would have run
    share: Floats  # of the period's use
    kwh_per_year: Floats  # NaN without a year of temperatures
    slope: Floats
    balance: Floats

    def probability(self, has_weather: Mask, share_with_it: float = USUAL_SHARE) -> Floats:
        """NaN where the period cannot show it. Without weather[site], the temperatures were the seasons'."""
        ratios = (log_ratio(name, self.evidence) for name in (self.side.name, f"{self.side.name} by season"))
        probability = probability_of(ratio := np.where(has_weather, *ratios), share_with_it)
        # A few mild months can show that a home has it, but not that it has none.
        shows_it = (probability_of(ratio, USUAL_SHARE) > 0.5) & (self.slope > 0)
        return np.where(self.varied & (self.was_called_for | shows_it), probability, np.nan)


def weather_loads(kwh: Floats, temperature: Floats, day_off: Mask, year: Floats) -> list[WeatherLoad]:
    """Heating and cooling from kWh and °C[site, day]. `year` has the °C[site, day] to add up a year in."""
    model = WeatherModel.fit(kwh, temperature, day_off)
    counted = np.isfinite(kwh + temperature)
    days, year_days = counted.sum(axis=1).clip(1), np.isfinite(year).sum(axis=1)

    def mean_and_variance(values: Floats) -> tuple[Floats, Floats]:
        mean, square = (np.where(counted, values**power, 0).sum(axis=1) / days for power in (1, 2))
        return mean, (square - mean**2).clip(0)

    use, variance = mean_and_variance(kwh)
    varied = (model.days >= FEWEST_DAYS_FOR_WEATHER) & (model.warmest - model.coldest >= LEAST_RANGE)
    loads = []
    for side, daily, yearly, slope, balance, farthest, mildest in zip(
        (HEATING, COOLING),
        model.heating_and_cooling(temperature),
        model.heating_and_cooling(year),
        (model.heating_slope, model.cooling_slope),
        (model.heating_balance, model.cooling_balance),
        (model.coldest, model.warmest),
        (model.warmest, model.coldest),
        strict=True,
    ):
        mean, explained = mean_and_variance(daily)
        share = (mean / use.clip(1e-9)).clip(0, 1)
        need = mean_and_variance((side.sign * (temperature - side.usual_balance)).clip(0))[1]
        # A swing is a standard deviation from day to day.
        evidence = {
            "swing of its kWh": np.log1p(np.sqrt(explained)),
            "that swing against all use": np.sqrt(explained) / use.clip(1e-9),
            "share of the variance": explained / variance.clip(1e-9),
            "balance beyond the usual": np.nan_to_num(side.sign * (balance - side.usual_balance)),
            "swing of the weather": np.log(np.sqrt(need) + 0.2),
            "daily use": np.log(use.clip(*DAILY_KWH)),
            "days": np.log(days.clip(max=365)),
        }
        was_called_for = (side.sign * (farthest - side.needs) >= 0) | (days >= WHOLE_YEAR_DAYS)
        whole = (year_days >= WHOLE_YEAR_DAYS) & (
            (side.sign * (mildest - side.rests_at) <= 0) | (days >= WHOLE_YEAR_DAYS)
        )
        kwh_per_year = np.where(whole, 365 * np.nansum(yearly, axis=1) / year_days.clip(1), np.nan)
        loads.append(WeatherLoad(side, evidence, varied, was_called_for, share, kwh_per_year, slope, balance))
    return loads
