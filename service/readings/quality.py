"""How good a site's data is, and which model kinds it is good enough for."""

from collections.abc import Sequence
from datetime import date, datetime
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

import numpy as np
from pydantic import BaseModel, Field

from service.analysis.days import STATE_NAMES, Days, DayState
from service.analysis.readings import Role
from service.clock.local_time import date_of, moment_of
from service.clock.units import HOUR
from service.clock.windows import Window
from service.readings.channel_quality import PERIODS_LISTED, ChannelQuality, assess_channels
from service.readings.coverage import SILENT_DAYS, count_states, days_of_silence
from service.readings.extents import SiteExtents, clocks_of, metered
from service.readings.loader import shared_days
from service.readings.present import extents_of
from service.readings.source import Source
from service.readings.vacant_sites import vacant_since
from service.readings.wanted import pieces
from service.store.sites import Site

HOURS_AT_ONCE = 1_200_000  # a refresh's batch, whose days the household kinds have loaded

Problem = Literal[
    "no-timezone",
    "silent",
    "wrong-dates",
    "dead-meter",
    "outages",
    "gaps",
    "coarse",
    "negative-values",
    "flat-lines",
    "spikes",
    "error-codes",
    "estimated",
    "vacant",
]


class Readiness(BaseModel):
    ready: bool
    reason: str | None


class SiteQuality(BaseModel):
    site: str
    start: date | None = Field(description="The first local day. Null without readings.")
    basis: str
    coverage: float
    days: list[str] = Field(description=f"For each day: {', '.join(STATE_NAMES)}.")
    day_counts: dict[str, int]
    dead: bool = Field(description="The meter reports, but next to nothing on any day.")
    silent: bool = Field(description=f"It has sent nothing for the last {SILENT_DAYS} days or more.")
    data_through: datetime | None = Field(description="The end of its last credible reading.")
    problems: list[str] = Field(description=f"Any of {', '.join(get_args(Problem))}.")
    channels: list[ChannelQuality]
    kinds: dict[str, Readiness] = Field(description="With each kind's default window and settings.")


def assess(
    source: Source,
    sites: Sequence[Site],
    window: Window,
    readiness: dict[int, dict[str, Readiness]],
    *,
    listed: int = PERIODS_LISTED,
) -> list[SiteQuality]:
    wiring = source.wiring(sites)
    reach, stored = source.reach_of(wiring.channels), source.stored_extents(wiring.channels)
    extents = SiteExtents(clocks_of(sites), wiring.chosen(lambda its: metered(its) or its), reach)
    starts, ends = spans = extents.spans(window)
    channels = assess_channels(source, wiring, spans, extents.clocks.map(attrgetter("timezone")), listed)
    data_ends = np.where(window.whole_days & (ends > 0), np.minimum(extents.ends, ends), extents.ends)
    misdated = (extents_of(stored, wiring.ids) != extents_of(reach.extents, wiring.ids)).any(axis=0)
    columns = starts, ends, data_ends, wiring.per_site(np.maximum, misdated).astype(bool)
    periods = list(map(_Period, *(column.tolist() for column in columns)))

    reports = []
    for piece in pieces((ends - starts) // HOUR, HOURS_AT_ONCE):
        days = shared_days(source, sites[piece], window)
        vacant = vacant_since(days)
        for row, site in enumerate(sites[piece]):
            place = piece.start + row
            reports.append(_site(site, days, row, periods[place], channels[place], readiness[site.id]))
            if row in vacant:
                reports[-1].problems.append("vacant")
    return reports


class _Period(NamedTuple):
    """A site's window, and how its data reaches into it."""

    start: int
    end: int
    data_end: int
    has_wrong_dates: bool


def _states_from(first: date, length: int, days: Days, row: int) -> list[str]:
    """A site's other channels may reach further than the ones that make its days."""
    lead = (days.dates[row, 0].item() - first).days if days.dates.size else 0
    missing, states = [STATE_NAMES[DayState.MISSING]] * length, STATE_NAMES[days.state[row]].tolist()
    return (missing[: max(lead, 0)] + states[max(-lead, 0) :] + missing)[:length]


def _site(
    site: Site,
    days: Days,
    row: int,
    period: _Period,
    channels: list[ChannelQuality],
    kinds: dict[str, Readiness],
) -> SiteQuality:
    counts, data_end = count_states(days, row), period.data_end
    first = date_of(period.start, site.timezone) if channels else None
    silent = data_end > 0 and days_of_silence(data_end, period.end) >= SILENT_DAYS
    reporting = sum(counts.values()) - counts.get("missing", 0) - counts.get("incomplete", 0)
    dead = reporting > 0 and counts.get("inactive") == reporting
    mains = [channel for channel in channels if channel.role == Role.IMPORT] or channels
    problems: dict[Problem, bool] = {
        "no-timezone": not site.has_timezone,
        "silent": silent,
        "wrong-dates": period.has_wrong_dates,
        "dead-meter": dead,
        "outages": not dead and bool(counts.get("outage") or counts.get("inactive")),
        "gaps": bool(counts.get("missing") or counts.get("incomplete")),
        "coarse": "coarse" in counts,
        "negative-values": any(channel.negative for channel in mains),
        "flat-lines": any(channel.flat_lines.count for channel in mains),
        "spikes": any(channel.spikes.count for channel in channels),
        "error-codes": any(channel.flagged for channel in channels),
        "estimated": any(channel.estimated_share for channel in channels),
    }
    return SiteQuality(
        site=site.name,
        start=first,
        basis=days.basis[row],
        coverage=round(float(days.coverage[row]), 4),
        days=_states_from(first, len(channels[0].daily_coverage), days, row) if first else [],
        day_counts=counts,
        dead=dead,
        silent=silent,
        data_through=moment_of(data_end) if data_end else None,
        problems=[code for code, present in problems.items() if present],
        channels=channels,
        kinds=kinds,
    )
