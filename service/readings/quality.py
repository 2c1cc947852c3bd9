"""How good a site's data is, and which model kinds it is good enough for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

import numpy as np
from pydantic import BaseModel, Field

from service.analysis.days import STATE_NAMES, Days, DayState
from service.analysis.faults import LEAST_ERROR_CODE, error_codes
from service.analysis.readings import LEVEL_UNITS, Role
from service.analysis.resampling import rows_onto
from service.analysis.streams import Streams
from service.clock.local_time import date_of, local_days, moment_of, slot_edges
from service.clock.units import HOUR
from service.clock.windows import Span, Window
from service.distinct import Distinct
from service.readings.coverage import SILENT_DAYS, count_states, days_of_silence
from service.readings.extents import SiteExtents, clocks_of, metered
from service.readings.findings import FLAT_LINE, GAP, ZERO_RUN, inspect
from service.readings.loader import shared_days
from service.readings.present import extents_of
from service.readings.source import Source
from service.readings.vacant_sites import vacant_since
from service.readings.wanted import Wanted, pieces
from service.store.sites import Site

PERIODS_LISTED = 100
HOURS_AT_ONCE = 1_200_000  # a refresh's batch, whose days the household kinds have loaded
STRAY = -1  # beside the faults that `inspect` finds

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


class FaultPeriod(BaseModel):
    start: datetime
    end: datetime


class Faults(BaseModel):
    count: int
    hours: float
    longest: list[FaultPeriod] = Field(
        description=f"Up to {PERIODS_LISTED}, in order of time. Empty in the fleet's list."
    )


NO_FAULTS = Faults(count=0, hours=0, longest=[])


class ChannelQuality(BaseModel):
    channel: str
    role: Role
    coverage: float
    daily_coverage: list[float] = Field(description="For each local day from `start`.")
    estimated_share: float
    negative: int = Field(description="Values below zero.")
    flagged: int = Field(description="Error codes.")
    gaps: Faults
    flat_lines: Faults
    zero_runs: Faults
    spikes: Faults = Field(description="Strays, which are left out of every sum and model.")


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
    data_ends = np.where(window.whole_days & (ends > 0), np.minimum(extents.ends, ends), extents.ends)
    misdated = (extents_of(stored, wiring.ids) != extents_of(reach.extents, wiring.ids)).any(axis=0)
    has_wrong_dates = wiring.per_site(np.maximum, misdated).astype(bool)
    both_ends = Distinct.of(zip(data_ends.tolist(), ends.tolist(), strict=True))
    silent = (data_ends > 0) & (both_ends.array(lambda pair: days_of_silence(*pair)) >= SILENT_DAYS)

    zones = extents.clocks.map(attrgetter("timezone"))
    wanted, channels = Wanted.at_sites(wiring, spans), list[list[ChannelQuality]]([] for _ in sites)
    rows = np.flatnonzero(wanted.ends > wanted.starts)
    for piece in pieces(wanted.expected_sizes()[rows]):
        owners = wiring.site_of[rows[piece]]
        judged = _channels(source, wanted.only(rows[piece]), zones.only(owners), listed)
        for owner, channel in zip(owners.tolist(), judged, strict=True):
            channels[owner].append(channel)

    reports, dates = (
        [],
        Distinct.of(zip(starts.tolist(), zones, strict=True)).map(lambda start: date_of(*start)),
    )
    for piece in pieces((ends - starts) // HOUR, HOURS_AT_ONCE):
        days = shared_days(source, sites[piece], window)
        vacant = vacant_since(days)
        columns = (column[piece].tolist() for column in (data_ends, silent, has_wrong_dates))
        found = map(
            _Findings,
            channels[piece],
            dates.only(piece),
            _day_states(days),
            days.coverage.round(4).tolist(),
            *columns,
        )
        for row, (site, findings) in enumerate(zip(sites[piece], found, strict=True)):
            reports.append(_site(site, days, row, findings, readiness[site.id]))
            if row in vacant:
                reports[-1].problems.append("vacant")
    return reports


class _Findings(NamedTuple):
    """Of one site."""

    channels: list[ChannelQuality]
    start: date
    states: tuple[date, list[str]]  # from that day on
    coverage: float
    data_end: int
    silent: bool
    has_wrong_dates: bool


def _day_states(days: Days) -> Iterable[tuple[date, list[str]]]:
    firsts = days.dates[:, 0].tolist() if days.dates.size else [date.min] * len(days.dates)
    return zip(firsts, STATE_NAMES[days.state].tolist(), strict=True)


def _site(site: Site, days: Days, row: int, findings: _Findings, kinds: dict[str, Readiness]) -> SiteQuality:
    channels, start, (states_start, states), coverage, data_end, silent, has_wrong_dates = findings
    counts, length = count_states(days, row), len(channels[0].daily_coverage) if channels else 0
    # Its other channels may reach further than the ones that make its days.
    missing, lead = [STATE_NAMES[DayState.MISSING]] * length, (states_start - start).days
    states = (missing[: max(lead, 0)] + states[max(-lead, 0) :] + missing)[:length]
    reporting = sum(counts.values()) - counts.get("missing", 0) - counts.get("incomplete", 0)
    dead = reporting > 0 and counts.get("inactive") == reporting
    mains = [channel for channel in channels if channel.role == Role.IMPORT] or channels
    problems: dict[Problem, bool] = {
        "no-timezone": not site.has_timezone,
        "silent": silent,
        "wrong-dates": has_wrong_dates,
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
        start=start if channels else None,
        basis=days.basis[row],
        coverage=coverage,
        days=states,
        day_counts=counts,
        dead=dead,
        silent=silent,
        data_through=moment_of(data_end) if data_end else None,
        problems=[code for code, present in problems.items() if present],
        channels=channels,
        kinds=kinds,
    )


def _channels(source: Source, wanted: Wanted, zones: Distinct[str], listed: int) -> list[ChannelQuality]:
    sent = source.sent(wanted.with_neighbours())
    used, in_span = wanted.use_in(sent), sent.starting_in(wanted.starts, wanted.ends)
    are_levels = wanted.channels.like.array(lambda channel: channel.unit in LEVEL_UNITS, bool)
    findings, periods = inspect(used, wanted.starts, wanted.ends, are_levels), defaultdict(list)
    for row, fault, start, end in findings.periods.tolist():
        periods[row, fault].append((start, end))
    for row, strays in source.strays(wanted, used).items():
        stray = used.readings[strays]
        periods[row, STRAY] = list(zip(stray.start.tolist(), stray.end.tolist(), strict=True))
    may_be_flagged = (in_span.extremes.size >= LEAST_ERROR_CODE).tolist()
    coverage = _daily_coverage(used, wanted, zones)
    estimated, negative = findings.estimated_share.tolist(), findings.negative.tolist()
    return [
        ChannelQuality(
            channel=channel.name,
            role=Role(channel.role),
            coverage=coverage[row][0],
            daily_coverage=coverage[row][1],
            estimated_share=estimated[row],
            negative=negative[row],
            flagged=int(error_codes(in_span[row]).sum()) if may_be_flagged[row] else 0,
            gaps=_faults(periods.get((row, GAP)), listed),
            flat_lines=_faults(periods.get((row, FLAT_LINE)), listed),
            zero_runs=_faults(periods.get((row, ZERO_RUN)), listed),
            spikes=_faults(periods.get((row, STRAY)), listed),
        )
        for row, channel in enumerate(wanted.channels.like)
    ]


def _daily_coverage(
    used: Streams, wanted: Wanted, zones: Distinct[str]
) -> dict[int, tuple[float, list[float]]]:
    """By row: in all, and for each local day."""
    coverage: dict[int, tuple[float, list[float]]] = {}
    spans = zip(wanted.starts.tolist(), wanted.ends.tolist(), strict=True)
    for (span, zone), rows in Distinct.of(zip(spans, zones, strict=True)).groups():
        daily = rows_onto(slot_edges(zone, *local_days(span, zone), 1), used.only(rows)).covered
        both = zip(daily.mean(axis=1).round(4).tolist(), daily.round(4).tolist(), strict=True)
        coverage.update(zip(rows.tolist(), both, strict=True))
    return coverage


def _faults(periods: list[Span] | None, listed: int) -> Faults:
    if not periods:
        return NO_FAULTS
    longest = sorted(sorted(periods, key=lambda period: period[0] - period[1])[:listed])
    return Faults(
        count=len(periods),
        hours=round(sum(end - start for start, end in periods) / HOUR, 2),
        longest=[FaultPeriod(start=moment_of(start), end=moment_of(end)) for start, end in longest],
    )
