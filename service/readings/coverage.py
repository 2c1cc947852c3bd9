"""What every answer says about the readings behind it, and why a site has too few for one."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import compress
from statistics import median_low
from typing import Any, TypedDict

import numpy as np
from pydantic import BaseModel, Field

from service.analysis.days import STATE_NAMES, Days
from service.arrays import Mask
from service.clock.local_time import date_of, moment_of, now
from service.clock.units import DAY
from service.clock.windows import Window
from service.errors import InsufficientData, NoTimezone
from service.readings.channel_sums import CONSUMPTION, Quantity
from service.readings.loader import shared_days
from service.readings.source import Source
from service.store.sites import Site
from service.warnings import DataWarning, WarningCode

LOW_COVERAGE = 0.8
NOTABLY_ESTIMATED = 0.1  # of the measured time
SILENT_DAYS = 3  # a meter that is less far behind is merely late
FIRST_LOOK_DAYS = 10  # the same for most kinds, so that they share it
OF_HOMES: dict[WarningCode, str] = {
    "unmetered-generation": "export and their generation is not metered, so their daytime use is understated",
    "estimated-readings": "have estimates among their readings",
    "silent": f"have sent nothing for {SILENT_DAYS} days or more",
    "short-history": "have only a few days of readings",
    "stale-data": "have no usable reading from the last week",
    "no-weather": "lack the temperatures of their weather site",
}


class Reliability(BaseModel):
    """The fields of every answer that say how far to trust it."""

    coverage: float = Field(description="The share of the period that had data.")
    basis: str = Field(description="What the answer was computed from, such as `import`.")
    warnings: list[DataWarning] = []
    data_through: datetime | None = Field(None, description="The end of the last reading that was used.")


class ReliabilityFields(TypedDict):
    coverage: float
    basis: str
    warnings: list[DataWarning]
    data_through: datetime | None


def reliability(coverage: float, basis: str, data_through: int, *warnings: DataWarning) -> ReliabilityFields:
    coverage = round(min(float(coverage), 1), 4)
    if coverage < LOW_COVERAGE:
        warnings += (
            DataWarning(code="low-coverage", detail=f"Only {coverage:.0%} of the period had readings."),
        )
    through = moment_of(data_through) if data_through else None
    return ReliabilityFields(coverage=coverage, basis=basis, warnings=list(warnings), data_through=through)


def reliability_of_days(days: Days, row: int, *warnings: DataWarning) -> ReliabilityFields:
    """For one site of a batch."""
    if days.lacks_generation[row]:
        detail = "The site exports and its generation is not metered, so its daytime use is understated."
        warnings += (DataWarning(code="unmetered-generation", detail=detail),)
    if (share := days.estimated[row]) >= NOTABLY_ESTIMATED:
        detail = f"{share:.0%} of the readings are estimates, and were not measured."
        warnings += (
            DataWarning(code="estimated-readings", detail=detail, evidence={"share": round(float(share), 4)}),
        )
    if (silent_days := days.silent_days[row]) >= SILENT_DAYS:
        warnings += (silence_warning(int(silent_days)),)
    return reliability(days.coverage[row], days.basis[row], days.data_through[row], *warnings)


def days_of_silence(data_end: int, window_end: int) -> int:
    """The whole days without data at the end of a window, of those that have passed."""
    return (min(window_end, now()) - data_end) // DAY


def silence_warning(silent_days: int) -> DataWarning:
    detail = f"Nothing was sent for the last {silent_days} days of the period."
    return DataWarning(code="silent", detail=detail)


@dataclass
class TotalReliability:
    """Gathers, batch by batch, what a sum of homes must say of the homes in it."""

    bases: set[str] = field(default_factory=set)
    ends: list[int] = field(default_factory=list)
    homes_with: Counter[WarningCode] = field(default_factory=Counter)

    def add(self, days: Days, counted: Mask, more: dict[WarningCode, Mask] | None = None) -> None:
        """`counted`[site] are those in the sum, and `more` has further warnings of each of those."""
        self.bases.update(compress(days.basis, counted))
        self.ends += days.data_through[counted].tolist()
        flags: dict[WarningCode, Mask] = {
            "unmetered-generation": days.lacks_generation[counted],
            "estimated-readings": days.estimated[counted] >= NOTABLY_ESTIMATED,
            "silent": days.silent_days[counted] >= SILENT_DAYS,
        }
        self.homes_with.update({code: int(flagged.sum()) for code, flagged in (flags | (more or {})).items()})

    def plain(self) -> dict[str, Any]:
        """To hand to another process, which will `merge` it."""
        return {"bases": list(self.bases), "ends": np.array(self.ends), "homes_with": self.homes_with}

    def merge(self, plain: dict[str, Any]) -> None:
        self.bases.update(plain["bases"])
        self.ends += plain["ends"].tolist()
        self.homes_with.update(plain["homes_with"])

    def fields(self, coverage: float, *warnings: DataWarning) -> ReliabilityFields:
        """Its `data_through` is as far as most of the homes reach."""
        warnings += tuple(
            DataWarning(
                code=code,
                detail=f"{homes} of the {len(self.ends)} homes {OF_HOMES[code]}.",
                evidence={"homes": homes},
            )
            for code, homes in self.homes_with.items()
            if homes
        )
        return reliability(coverage, ", ".join(sorted(self.bases)), median_low(self.ends), *warnings)


def reached_by_most(data_ends: Iterable[int | None], until: int) -> datetime | None:
    """The `data_through` of an answer about sites whose data ends so, if it uses none from `until` on."""
    ends = [min(end, until) for end in data_ends if end]
    return moment_of(median_low(ends)) if ends else None


def too_little_data(detail: str, site: Site, data_end: int | None, window_end: int) -> InsufficientData:
    """The refusal for a site that lacks data, which says when its data ended if that is the cause."""
    if data_end and days_of_silence(data_end + 1, window_end) >= 1:
        detail += f" Its data ended on {date_of(data_end - 1, site.timezone)}."
    return InsufficientData(detail, data_through=moment_of(data_end) if data_end else None)


def refusal_of_days(days: Days, row: int, site: Site, detail: str) -> InsufficientData:
    """For one site of a batch."""
    if not site.has_timezone:
        return NoTimezone()
    return too_little_data(detail, site, int(days.data_end[row]), int(days.window_end[row]))


def count_states(days: Days, row: int) -> dict[str, int]:
    return dict(_named_counts(days.listed_counts[row]))


@lru_cache(maxsize=1024)
def _named_counts(counts: tuple[int, ...]) -> list[tuple[str, int]]:
    return [(name, count) for name, count in zip(STATE_NAMES.tolist(), counts, strict=True) if count]


def shortfall(days: Days, row: int, needed: int) -> str | None:
    """Why a site has too few usable days, if it has."""
    return _shortfall(days.listed_counts[row], days.basis[row], needed)


@lru_cache(maxsize=1024)
def _shortfall(state_counts: tuple[int, ...], basis: str, needed: int) -> str | None:
    counts = dict(_named_counts(state_counts))
    if (usable := counts.pop("usable", 0)) >= needed:
        return None
    others = ", ".join(f"{count} {state}" for state, count in counts.items())
    wanted = f"{needed} usable days" if needed > 1 else "a usable day"
    has = f"{usable} ({others})" if others else usable
    return f"Needs {wanted} of {basis} readings, and the period has {has}."


def shortfalls(
    source: Source, sites: Sequence[Site], window_days: int, needed: int, quantity: Quantity = CONSUMPTION
) -> list[str | None]:
    """Each site's `shortfall` in its default window."""
    recent_days = min(max(needed + 3, FIRST_LOOK_DAYS), window_days)
    return judged_recent_first(
        source, sites, quantity, (recent_days, window_days), lambda _, days, row: shortfall(days, row, needed)
    )


def judged_recent_first(
    source: Source,
    sites: Sequence[Site],
    quantity: Quantity,
    window_days: Iterable[int],
    lacks: Callable[[Site, Days, int], str | None],
) -> list[str | None]:
    """What each site lacks. A short window settles it for most, so only the others are read for the next."""
    verdicts: dict[int, str | None] = {}
    doubtful = list(sites)
    for length in window_days:
        if doubtful:
            days = shared_days(source, doubtful, Window(default_days=length), quantity)
            verdicts |= {site.id: lacks(site, days, row) for row, site in enumerate(doubtful)}
            doubtful = [site for site in doubtful if verdicts[site.id]]
    return [verdicts[site.id] for site in sites]
