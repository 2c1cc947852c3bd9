"""The public sets as daily arrays with their stations' temperatures, worked out without the service."""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from service.clock.calendar import Calendar
from tests.real_data import real_data

YEAR = 365
STATIONS = {"hue": "vancouver", "MAC": "london", "Shrew": "Robin"}  # by the start of a site's id


class RealDays(NamedTuple):
    sites: list[str]
    timezones: list[str]
    dates: np.ndarray  # [day], local
    hours: np.ndarray  # kWh[site, day, hour], NaN where not measured
    hourly_temperature: np.ndarray  # °C[site, day, hour]
    day_off: np.ndarray  # [site, day]

    @property
    def kwh(self):
        """[site, day]: days with 22 measured hours, and without four hours of zeros."""
        measured = np.isfinite(self.hours).sum(axis=2)
        whole = (measured >= 22) & ((self.hours == 0).sum(axis=2) < 4)
        return np.nansum(self.hours, axis=2, dtype=float) * 24 / np.where(whole, measured, np.nan)

    @property
    def temperature(self):
        return daily_mean(self.hourly_temperature)


def daily_mean(hourly):
    measured = np.isfinite(hourly).sum(axis=-1)
    return np.nansum(hourly, axis=-1) / np.where(measured >= 18, measured, np.nan)


def station_of(site):
    prefix = site.split("_")[0]
    return STATIONS.get(prefix) or STATIONS.get(site[:3], prefix)


def _hours(name, how):
    """Rows of `site, date, hour, value` on each site's clock."""
    folder = real_data(name)
    zones = pl.read_csv(folder / "sites.csv", schema_overrides={"site": pl.String})
    sign = pl.when(pl.col("channel").cast(pl.String) == "export").then(-1).otherwise(1)
    hours = (
        pl.read_parquet(folder / "readings.parquet")
        .drop_nulls("value")
        .group_by(pl.col("site").cast(pl.String), pl.col("timestamp").dt.truncate("1h"))
        .agg(value=how(pl.col("value") * sign), readings=pl.len())
        .filter((pl.col("readings") == pl.col("readings").max()) | (name == "weather"))
        .join(zones.select("site", "timezone"), on="site")
    )
    return pl.concat(
        part.with_columns(local=pl.col("timestamp").dt.convert_time_zone(zone))
        .group_by("site", date=pl.col("local").dt.date(), hour=pl.col("local").dt.hour())
        .agg(pl.col("value").mean())
        for (zone,), part in hours.group_by("timezone")
    )


def _as_array(rows, names, dates):
    rows = rows.filter(pl.col("site").is_in(names), pl.col("date").is_between(*dates[[0, -1]].tolist()))
    array = np.full((len(names), len(dates), 24), np.nan, np.float32)
    site = rows["site"].replace_strict(names, range(len(names)), return_dtype=pl.Int64).to_numpy()
    array[site, (rows["date"].to_numpy() - dates[0]).astype(int), rows["hour"].to_numpy()] = rows["value"]
    return array


@cache
def read_days(name):
    """Of a set such as "households/hue"."""
    sites = pl.read_csv(real_data(name) / "sites.csv", schema_overrides={"site": pl.String}).to_dicts()
    names, rows = [site["site"] for site in sites], _hours(name, pl.Expr.sum)
    dates = np.arange(np.datetime64(rows["date"].min()), np.datetime64(rows["date"].max()) + 1)
    stations, station = np.unique([station_of(site) for site in names], return_inverse=True)
    calendars = [Calendar(site["timezone"], site["country"], site.get("subdivision")) for site in sites]
    days_off = {calendar: calendar.is_day_off(dates) for calendar in set(calendars)}
    return RealDays(
        names,
        [site["timezone"] for site in sites],
        dates,
        _as_array(rows, names, dates),
        _as_array(_hours("weather", pl.Expr.mean), stations.tolist(), dates)[station],
        np.array([days_off[calendar] for calendar in calendars]),
    )


def first_two_years(days, later_days):
    """Of the sites with a year that is 90% whole and some later days: from that year's first day on.

    Gives their rows, those first dates, and kWh, °C and days off as [site, day].
    """
    daily = days.kwh, days.temperature, days.day_off.astype(float)
    columns = [np.pad(column, ((0, 0), (0, 2 * YEAR)), constant_values=np.nan) for column in daily]
    known = np.isfinite(columns[0] + columns[1])
    before = np.pad(known.cumsum(axis=1), ((0, 0), (1, 0)))
    in_year = before[:, YEAR:] - before[:, :-YEAR]
    count = len(days.dates)
    fits = known[:, :count] & (in_year[:, :count] >= 0.9 * YEAR)
    fits &= in_year[:, YEAR : YEAR + count] >= later_days
    rows = np.flatnonzero(fits.any(axis=1))
    first = fits[rows].argmax(axis=1)
    kwh, temperature, day_off = (
        column[rows[:, None], first[:, None] + np.arange(2 * YEAR)] for column in columns
    )
    return rows, days.dates[first], kwh, temperature, day_off == 1
