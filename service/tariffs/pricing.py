"""A batch of sites' readings, priced on one or two tariffs at once so that both see the same readings."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from service.analysis.readings import Role
from service.analysis.resampling import Binned
from service.analysis.streams import Streams
from service.analysis.tariffs.costs import spanning
from service.analysis.tariffs.prices import Prices, Schedule
from service.arrays import Floats, Ints
from service.clock.calendar import Calendar
from service.clock.local_time import instant, moment_of
from service.clock.units import HOUR
from service.clock.windows import Bound, Span
from service.errors import InvalidInput
from service.readings.channel_sums import Meter, Summed, add_once
from service.readings.dead_meters import shows_nothing
from service.readings.meters import OUTWARD
from service.readings.net_load import NetMeters
from service.tariffs.tariff import Tariff

Place = tuple[str, str | None, str | None]  # a zone and, where holidays matter, a country and a subdivision


class Priced(NamedTuple):
    """[site]. All are 0 for a site without readings."""

    cost: Floats  # not rounded
    against_cost: Floats  # on the last of the tariffs
    import_kwh: Floats
    export_kwh: Floats
    days: Floats  # that have readings
    coverage: Floats  # the share of the period that has readings
    estimated: Floats  # the share of the period that has estimated ones
    dead: Floats  # the share on days when the meter showed nothing
    blurred: Floats  # the share whose readings are coarse and span a change of price
    split_kwh: Floats  # imported in readings of any length that span a change of price
    data_through: Floats


def price_sites(meters: NetMeters, tariffs: dict[str, Tariff], start: Bound, end: Bound) -> Priced:
    with_holidays = any(tariff.holidays_as for tariff in tariffs.values())

    @cache
    def prices_in(timezone: str) -> list[Prices]:
        return [tariff.prices_in(timezone) for tariff in tariffs.values()]

    def span_in(place: Place) -> Span:
        first, last = instant(start, place[0]), instant(end, place[0])
        return first, max(first + 1, last)

    places = [
        (site.timezone, site.country, site.subdivision) if with_holidays else (site.timezone, None, None)
        for site in meters.sites
    ]
    schedules = {
        place: Schedule.of(prices_in(place[0]), span_in(place), Calendar(*place)) for place in set(places)
    }
    figures = np.zeros((len(Priced._fields), len(places)))
    for rows, summed, through in meters.summed(places, span_in, lambda place: schedules[place].edges):
        place = places[rows[0]]
        _require_prices(summed, schedules[place], list(tariffs), place[0])
        figures[:, rows] = _priced(summed, schedules[place], list(tariffs.values()), through)
    return Priced(*figures)


def _require_prices(summed: Summed, schedule: Schedule, names: Sequence[str], timezone: str) -> None:
    for name, prices in zip(names, schedule.prices, strict=True):
        unpriced = np.flatnonzero(np.isnan(prices))
        if len(gaps := unpriced[summed.binned.covered[:, unpriced].any(axis=0)]):
            when = moment_of(schedule.edges[gaps[0]], timezone).isoformat()
            raise InvalidInput(
                f"Tariff {name!r} has no price for the readings at {when}. Give it a `price` for the gaps "
                "in its dated prices, or ask with a `start` and an `end` that they cover."
            )


def _priced(summed: Summed, schedule: Schedule, tariffs: Sequence[Tariff], through: Ints) -> Priced:
    net, hours = summed.binned, np.diff(schedule.edges) / HOUR
    by_day = partial(np.add.reduceat, indices=schedule.day_firsts, axis=1)
    daily_net, daily_hours = by_day(net.amount), by_day(net.covered * hours)
    imported, daily_exported = net.amount, np.zeros(daily_net.shape)
    if summed.exported is not None:
        imported, daily_exported = net.amount + summed.exported, by_day(summed.exported)
    exported_kwh = daily_exported.sum(axis=1)
    days = (daily_hours > 0).sum(axis=1, dtype=float)
    costs = [
        imported @ np.nan_to_num(prices) + days * tariff.daily_charge - exported_kwh * tariff.export_price
        for tariff, prices in zip(tariffs, schedule.prices, strict=True)
    ]
    split = _spanning_a_change(summed.meters, schedule)
    return Priced(
        cost=costs[0],
        against_cost=costs[-1],
        import_kwh=daily_net.sum(axis=1) + exported_kwh,
        export_kwh=exported_kwh,
        days=days,
        coverage=daily_hours.sum(axis=1) / hours.sum(),
        estimated=net.estimated @ hours / hours.sum(),
        dead=daily_hours.sum(axis=1, where=shows_nothing(daily_net, daily_exported, daily_hours))
        / hours.sum(),
        blurred=split.coarse[:, 0],
        split_kwh=split.amount[:, 0],
        data_through=through.astype(float),
    )


def _spanning_a_change(meters: Sequence[Meter], schedule: Schedule) -> Binned:
    """[site, 1]: the import, in the whole period, of the readings within which the price changes."""
    whole, changes = schedule.edges[[0, -1]], schedule.price_changes

    def binned(meter: Meter, used: Streams) -> Binned:
        if len(changes) and (split := spanning(used, changes)) is not None:
            return meter.onto(whole, split, 1, meter.channel.share)
        return Binned.empty(len(used), 1)

    inward = [meter for meter in meters if meter.is_sending and meter.channel.role not in OUTWARD]
    imports = [meter for meter in inward if meter.channel.role == Role.IMPORT]
    return add_once(whole, imports or inward, binned)
