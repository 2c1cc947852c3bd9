"""Each home's heating and cooling, with the evidence in words."""

import numpy as np

from service.analysis.end_uses.heating_and_cooling import (
    COOLING,
    FEWEST_DAYS_FOR_WEATHER,
    HEATING,
    LEAST_RANGE,
    WeatherLoad,
    weather_loads,
)
from service.analysis.end_uses.sun import seasonal_temperature
from service.arrays import Floats, Mask
from service.clock.calendar import Calendar, by_calendar
from service.end_uses.home_days import CannotTell, HomeDays
from service.end_uses.reply import LIKELY, HeatingOrCooling, stated
from service.models.renewal import YEAR_DAYS
from service.readings.weather import daily_temperatures

DARK_HOURS = np.r_[0:6, 18:24]
FEWEST_DAYS_FOR_SEASONS = 150
LEAST_WITH_WEATHER = 0.5  # of a home's days
WORDS = {
    "heating": ("below", "winter", f"{HEATING.needs} °C or colder"),
    "cooling": ("above", "summer", f"{COOLING.needs} °C or warmer"),
}

Finding = HeatingOrCooling | CannotTell


def find_weather_loads(
    homes: HomeDays, charged: Floats, hidden_by_day: Mask, shares: tuple[float, float]
) -> tuple[list[Finding], list[Finding], Mask]:
    """Each home's heating and its cooling, and whether it had weather[site]. Without, the seasons stand in.

    `charged` is the cars' kWh[site, day, hour]. Where panels hide the load by day[site], the dark hours stand
    for the whole day, or a dull winter would pass for heating. `shares` are those of homes with each.
    """
    dates, hours = homes.days.dates, (homes.hours - charged).clip(0)
    kwh = np.where(hidden_by_day[:, None], 2 * hours[..., DARK_HOURS].sum(axis=2), hours.sum(axis=2))
    kwh = np.where(homes.whole, kwh, np.nan).astype(float)
    longer = dates[:, -1:] - np.arange(max(YEAR_DAYS, dates.shape[1]))[::-1]
    measured = daily_temperatures(homes.source, homes.sites, longer)
    days = homes.whole.sum(axis=1)
    with_both = np.isfinite(kwh + measured[:, -dates.shape[1] :]).sum(axis=1)
    has_weather = (with_both >= LEAST_WITH_WEATHER * days) & (with_both > 0)
    seasonal = seasonal_temperature(longer, np.array(homes.latitudes, float))
    seasonal[days < FEWEST_DAYS_FOR_SEASONS] = np.nan
    year = np.where(has_weather[:, None], measured, seasonal)
    day_off = by_calendar(Calendar.is_day_off, [site.calendar for site in homes.sites], dates)
    loads = weather_loads(kwh, year[:, -dates.shape[1] :], day_off, year)
    heating, cooling = (
        [
            _finding(load, row, probability, has_weather[row], hidden_by_day[row])
            for row, probability in enumerate(load.probability(has_weather, share))
        ]
        for load, share in zip(loads, shares, strict=True)
    )
    return heating, cooling, has_weather


def _finding(load: WeatherLoad, row: int, probability: float, has_weather: bool, by_night: bool) -> Finding:
    beyond, season, needed = WORDS[name := load.side.name]
    if np.isnan(probability):
        if has_weather:
            return CannotTell(
                f"It needs {FEWEST_DAYS_FOR_WEATHER} days whose temperatures span {LEAST_RANGE} degrees, "
                f"some of them {needed}."
            )
        return CannotTell(
            f"Without temperatures it needs {FEWEST_DAYS_FOR_SEASONS} days with a marked {season}, "
            "and a zone or country that tells the seasons. Give the site a `weather_site`."
        )
    slope, balance, share = load.slope[row], load.balance[row], load.share[row]
    probability = stated(probability, is_seen=slope > 0)
    use = "Its use after dark" if by_night else "Its use"
    if not slope:
        evidence = f"{use} does not rise {f'on days {needed}' if has_weather else f'in {season}'}."
    elif has_weather:
        evidence = f"{use} rises by {slope:.2f} kWh a day for each degree {beyond} {balance:.0f} °C"
        evidence += f", which makes up {share:.0%} of the total."
    else:
        evidence = f"{use} rises towards {season}, by {share:.0%} of the total. No temperatures were at hand."
    is_likely, yearly = probability >= LIKELY, load.kwh_per_year[row]
    if slope and not is_likely:
        evidence += f" That is too little, or too irregular, to be taken for {name}."
    return HeatingOrCooling(
        probability=probability,
        kwh_per_year=0 if not is_likely else None if np.isnan(yearly) else round(yearly),
        evidence=evidence,
        balance_temperature=balance if is_likely and has_weather else None,
        kwh_per_degree_day=round(slope, 3) if is_likely and has_weather else None,
    )
