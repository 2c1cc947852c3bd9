"""How complete each channel is, and what is wrong with its readings."""

from collections import defaultdict
from datetime import datetime

import numpy as np
from pydantic import BaseModel, Field

from service.analysis.faults import LEAST_ERROR_CODE, error_codes
from service.analysis.readings import LEVEL_UNITS, Role
from service.analysis.resampling import rows_onto
from service.analysis.streams import Streams
from service.arrays import Ints
from service.clock.local_time import local_days, moment_of, slot_edges
from service.clock.units import HOUR
from service.clock.windows import Span
from service.distinct import Distinct
from service.readings.findings import FLAT_LINE, GAP, ZERO_RUN, inspect
from service.readings.source import Source
from service.readings.wanted import Wanted, pieces
from service.readings.wiring import Wiring

PERIODS_LISTED = 100
STRAY = -1  # beside the faults that `inspect` finds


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


def assess_channels(
    source: Source, wiring: Wiring, spans: Ints, zones: Distinct[str], listed: int
) -> list[list[ChannelQuality]]:
    """For each site, in spans[2, site]. One whose span is empty has none."""
    by_site: list[list[ChannelQuality]] = [[] for _ in range(len(zones))]
    wanted = Wanted.at_sites(wiring, spans)
    rows = np.flatnonzero(wanted.ends > wanted.starts)
    for piece in pieces(wanted.expected_sizes()[rows]):
        sites = wiring.site_of[rows[piece]]
        assessed = _channels(source, wanted.only(rows[piece]), zones.only(sites), listed)
        for site, channel in zip(sites.tolist(), assessed, strict=True):
            by_site[site].append(channel)
    return by_site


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
