"""Fit the odds of heating, cooling and solar panels, on the homes that are not held out.

python -m benchmarks.end_uses_odds rewrites service/analysis/end_uses/odds_weights.json. The homes are real.
What is added to them is simulated, and here so is the weather.
"""

import json

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.end_uses_added import solar_kw, some_weather, weather_kwh
from benchmarks.end_uses_data import homes_of, is_held_out
from benchmarks.use_changes_data import YEAR
from service.analysis.end_uses.heating_and_cooling import weather_loads
from service.analysis.end_uses.odds import WEIGHTS_FILE
from service.analysis.end_uses.solar import MiddayDips
from service.analysis.end_uses.sun import seasonal_temperature
from service.clock.calendar import Calendar

LENGTHS = 42, 90, 180, 270, YEAR, YEAR, YEAR
MOST_WINTER_RISE = 2  # lights and fans do not double a home's use
MOST_IDLE_NOONS = 0.1
LATITUDES = {"london": 51.5, "hue": 49.3, "swiss": 47.4}


def unheated(fleet, *, held_out):
    """The homes with most of a year, but for those that use twice as much in winter as in summer."""
    for home in homes_of(fleet):
        month, daily = home.dates.astype("datetime64[M]").astype(int) % 12 + 1, home.kw.mean(axis=1)
        winter, summer = (daily[home.usable & np.isin(month, some)] for some in ((12, 1, 2), (6, 7, 8)))
        is_judged = is_held_out(home.name) == held_out and min(len(winter), len(summer)) >= 45
        if is_judged and winter.mean() < MOST_WINTER_RISE * summer.mean():
            yield home


def some_year(home, random):
    """Its dates and kWh[day], which are NaN beyond its readings."""
    first = random.integers(max(len(home.dates) - YEAR, 0) + 1)
    kwh = 24 * home.kw[first:][:YEAR].mean(axis=1)
    return home.dates[first] + np.arange(YEAR), np.pad(kwh, (0, YEAR - len(kwh)), constant_values=np.nan)


def weather_cases(end_use, years, random, *, by_season, lengths=LENGTHS):
    """The load that is found in a stretch of each year, without the end use and then with it.

    A year is its dates, kWh[day], °C[day] and latitude. Some homes have the opposite end use as well.
    """
    other, rows = {"heating": "cooling", "cooling": "heating"}[end_use], []
    for dates, kwh, temperature, latitude in years:
        added, beside = (weather_kwh(name, temperature, random) for name in (end_use, other))
        length = random.choice([days for days in lengths if days >= 150 or not by_season])
        if added is not None:
            base = kwh + (beside if beside is not None and random.random() < 0.2 else 0)
            base = np.where(
                (np.arange(YEAR) - random.integers(YEAR - length + 1)) % YEAR < length, base, np.nan
            )
            known = seasonal_temperature(dates[None], np.array([latitude]))[0] if by_season else temperature
            rows.append((base, base + added, known, Calendar().is_day_off(dates)))
    without, with_it, known, day_off = map(np.array, zip(*rows, strict=True))
    return [weather_loads(kwh, known, day_off, known)[end_use == "cooling"] for kwh in (without, with_it)]


def simulated_years(draws, random, *, held_out=False):
    for home in (home for fleet in ("london", "hue") for home in unheated(fleet, held_out=held_out)):
        for _ in range(draws):
            (dates, kwh), latitude = some_year(home, random), random.uniform(25, 58)
            yield dates, kwh * random.lognormal(0.2, 0.35), some_weather(dates, latitude, random), latitude


def without_panels(fleet, *, held_out):
    """Hourly homes, but for those that often draw nothing at noon and something at night."""
    for whole in homes_of(fleet):
        home = whole.part(0, len(whole.dates), 24)
        kw = home.kw[home.usable]
        is_judged = is_held_out(home.name) == held_out and len(kw) >= 28
        if (
            is_judged
            and ((kw[:, 10:15].min(axis=1) <= 0.01) & (kw[:, :5].min(axis=1) > 0.02)).mean() < MOST_IDLE_NOONS
        ):
            yield home


def solar_cases(draws, random, *, held_out=False, output=solar_kw):
    """The dips in stretches of homes without panels, and in the same with them. `draws` is by fleet."""
    rows = []
    for fleet, count in draws.items():
        for home in without_panels(fleet, held_out=held_out):
            for _ in range(count):
                length = random.choice([21, *LENGTHS])
                part = home.part(random.integers(max(len(home.dates) - length, 0) + 1), length)
                # A kettle draws more than the panels give, whatever the hour's balance.
                peaks = part.kw * random.uniform(0, 0.15) * random.exponential(size=part.kw.shape).clip(max=5)
                imported = np.maximum(part.kw - output(part.dates, LATITUDES[fleet], random), peaks)
                padding = (0, 0), (YEAR - len(part.kw), 0), (0, 0)
                rows.append(np.pad([part.kw, imported], padding, constant_values=np.nan).astype(np.float32))
    return [MiddayDips.of(kw, np.isfinite(kw[..., 0])) for kw in np.stack(rows, axis=1)]


def fit(without, with_it, told):
    """The weights of the log of the likelihood ratio. `told` has a mask[case] for each of the two."""
    tables = [
        np.column_stack(list(each.values()))[rows]
        for each, rows in zip((without, with_it), told, strict=True)
    ]
    has_it = np.repeat([False, True], list(map(len, tables)))
    fitted = LogisticRegression(max_iter=1000).fit(np.concatenate(tables), has_it)
    constant = fitted.intercept_[0] - np.log(len(tables[1]) / len(tables[0]))
    return dict(zip([*without, "constant"], np.r_[fitted.coef_[0], constant].round(3).tolist(), strict=True))


def main():
    random, weights = np.random.default_rng(0), {}
    for end_use in ("heating", "cooling"):
        for by_season in (False, True):
            loads = weather_cases(end_use, simulated_years(200, random), random, by_season=by_season)
            told = [load.varied & load.was_called_for for load in loads]
            weights[end_use + " by season" * by_season] = fit(*(load.evidence for load in loads), told)
    dips = solar_cases({"london": 40, "hue": 80, "swiss": 6}, random)
    weights["solar"] = fit(*(each.evidence for each in dips), [each.can_tell for each in dips])
    WEIGHTS_FILE.write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main()
