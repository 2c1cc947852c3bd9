"""Simulated heating, cooling, panels and weather, to add to real homes that have none of them."""

import numpy as np
from scipy.signal import lfilter

from service.analysis.end_uses.sun import clear_sky, seasonal_temperature

LEAST_KWH_A_YEAR = {"heating": 500, "cooling": 100}  # less is not called an end use
SLOPES = {"heating": (0.4, 10), "cooling": (0.4, 6)}  # kWh a day for each degree
BALANCES = {"heating": (11, 18), "cooling": (17, 24)}
PANELS_KW = 1.5, 10


def log_uniform(random, low, high):
    return np.exp(random.uniform(np.log(low), np.log(high)))


def spells(random, days, memory):
    """[day]: standard normal, and so much like the day before."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=days + 50))[50:]


def some_weather(dates, latitude, random):
    """°C[day] of a place whose climate is only roughly that of its latitude."""
    seasons = seasonal_temperature(dates[None], np.array([latitude]))[0]
    climate = seasons.mean() + random.normal(0, 2) + random.uniform(0.8, 1.5) * (seasons - seasons.mean())
    return climate + random.uniform(2, 4) * spells(random, len(dates), 0.75)


def weather_kwh(end_use, temperature, random):
    """kWh[day] for a year's °C[day], or None if the climate calls for too little.

    Buildings lag, heat pumps lose efficiency in the cold, some people switch on by hand, and all go away.
    """
    days, inertia = len(temperature), random.uniform(0, 0.8)
    known = np.isfinite(temperature)
    bridged = np.interp(np.arange(days), np.flatnonzero(known), temperature[known])
    felt = bridged[0] + lfilter([1 - inertia], [1, -inertia], bridged - bridged[0])
    beyond = (felt - random.uniform(*BALANCES[end_use])) * (1 if end_use == "cooling" else -1)
    degrees = (beyond + random.uniform(0.5, 2) * spells(random, days, 0.5)).clip(0)  # sun, wind and habit
    kwh = log_uniform(random, *SLOPES[end_use]) * degrees * (1 + random.choice([0, 0.03]) * degrees)
    if random.random() < 0.3:
        kwh *= spells(random, days, 0.7) + degrees / 8 > random.uniform(0, 1)
    kwh *= np.exp(random.uniform(0.1, 0.35) * spells(random, days, 0.6)) * (spells(random, days, 0.9) < 1.6)
    return kwh if 365 * kwh.mean() >= LEAST_KWH_A_YEAR[end_use] else None


def solar_kw(dates, latitude, random):
    """kW[day, hour] of panels that face anywhere from south-east to south-west, under passing cloud."""
    clear = clear_sky(dates, latitude, random.uniform(11, 14))
    cloud = random.uniform(0.45, 0.9) + 0.3 * spells(random, len(dates), 0.4)[:, None]
    cloud = (cloud + random.normal(0, 0.1, clear.shape)).clip(0.08, 1)
    return log_uniform(random, *PANELS_KW) * clear * cloud
