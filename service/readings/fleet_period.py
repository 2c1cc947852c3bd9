"""One period for all the sites of a fleet call, so that their figures can be added up and compared."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from itertools import compress
from statistics import mode
from typing import NamedTuple

import numpy as np

from service.analysis.sampling import evenly
from service.clock.local_time import instant, local_days, moment_of, now
from service.clock.windows import Window
from service.errors import InsufficientData, NotFound, NoTimezone
from service.readings.channel_sums import NET, Quantity
from service.readings.meters import meters_of
from service.readings.source import Source
from service.store.channels import Feed
from service.store.sites import Selection, Site

SITES_THAT_SET_THE_PERIOD = 600
STRAY_SHARE = 0.1  # a few meters with a long history or a wrong clock must not move the period off the rest

# Sorts some sites by what will be read of them.
Quantities = Callable[[list[Site]], Iterable[tuple[Quantity, list[Site]]]]


class FleetPeriod(NamedTuple):
    timezone: str  # that of most sites
    start: int
    end: int


def metered_ids(source: Source, tag: str | None) -> list[int]:
    """A tag's sites, or the fleet's, that have readings. There is at least one."""
    if ids := source.site_ids(Selection(tag=tag, feeds=[Feed.READINGS])):
        return ids
    raise NotFound(f"No site{f' with the tag {tag!r}' if tag else ''} has readings.")


def _net_of_all(sites: list[Site]) -> list[tuple[Quantity, list[Site]]]:
    return [(NET, sites)]


def fleet_period(source: Source, site_ids: Sequence[int], window: Window) -> FleetPeriod:
    """The window as instants, with the bounds that it leaves open taken from an even sample of the sites."""
    zones, starts, ends = zip(*_extents(source, site_ids, _net_of_all), strict=True)
    return _period(window, zones, starts, ends)


def fleet_dates(
    source: Source, site_ids: Sequence[int], window: Window, quantities: Quantities = _net_of_all
) -> tuple[date, date]:
    """The first date of the window and the one after its last, for sites that each keep their own clock."""
    zones, starts, ends = zip(*_extents(source, site_ids, quantities), strict=True)
    usual = mode(zones)

    def on_usual_clock(moment: int, timezone: str) -> int:
        return instant(moment_of(moment, timezone).replace(tzinfo=None), usual)

    _, start, end = _period(
        window, zones, *(list(map(on_usual_clock, side, zones)) for side in (starts, ends))
    )
    first, days = local_days((start, end), usual)
    return first, first + timedelta(days)


def _extents(source: Source, site_ids: Sequence[int], quantities: Quantities) -> list[tuple[str, int, int]]:
    """For each site of a sample: its zone, where its readings start, and where its default window ends."""
    zoneless = set(source.site_ids(Selection(has_timezone=False)))
    if not (zoned := [site for site in site_ids if site not in zoneless]):
        raise NoTimezone
    extents: list[tuple[str, int, int]] = []
    for quantity, sites in quantities(source.sites(Selection(ids=evenly(zoned, SITES_THAT_SET_THE_PERIOD)))):
        reached = meters_of(source, sites, quantity).extents
        zones, ends = [site.timezone for site in sites], np.maximum(reached.ends, reached.presents)
        extents += compress(zip(zones, reached.starts.tolist(), ends.tolist(), strict=True), reached.ends)
    if not extents:
        raise InsufficientData("No site that has a time zone has readings of the meter that is needed.")
    return extents


def _period(window: Window, zones: Sequence[str], starts: Sequence[int], ends: Sequence[int]) -> FleetPeriod:
    first = int(np.quantile(starts, STRAY_SHARE, method="lower"))
    last = int(np.quantile(ends, 1 - STRAY_SHARE, method="higher"))
    start, end = window.at(Site(0, "", mode(zones)), (first, last))
    if start >= min(end, now()):
        raise InsufficientData("The sites have no readings in the period.")
    return FleetPeriod(mode(zones), start, min(end, now()))
