"""The stretch of time that a question is about."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from service.arrays import Ints
from service.clock.local_time import date_of, instant
from service.clock.units import DAY
from service.errors import InvalidInput, NoTimezone

LONGEST_WINDOW_DAYS = 3700
YEARS = range(1970, 2101)

Span = tuple[int, int]  # the start and the exclusive end, as instants


def _parse(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    # A "+" that was not escaped in a query string arrives as a space.
    text = re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)", "+", text.strip())
    return date.fromisoformat(text) if len(text) <= len("2024-01-31") else datetime.fromisoformat(text)


def _plausible(moment: date) -> date:
    if moment.year not in YEARS:
        raise ValueError(f"the year must be from {YEARS[0]} to {YEARS[-1]}")
    return moment


Bound = Annotated[datetime | date, BeforeValidator(_parse), AfterValidator(_plausible)]
Day = Annotated[date, AfterValidator(_plausible)]


class Query(BaseModel):
    """What a caller may say in asking for a prediction. With no field given, the answer is stored."""

    model_config = ConfigDict(extra="forbid")


class WindowQuery(Query):
    start: Bound | None = Field(None, description="An instant, or a date in the site's zone.")
    end: Bound | None = Field(None, description="Exclusive. By default, the end of the fleet's latest day.")

    def window(self, default_days: int, *, whole_days: bool = False) -> "Window":
        return Window(self.start, self.end, default_days, whole_days=whole_days)


class OccupiedSite(Protocol):
    @property
    def timezone(self) -> str: ...

    @property
    def has_timezone(self) -> bool: ...

    @property
    def occupied_since(self) -> date | None: ...


def moved_in(site: OccupiedSite) -> int:
    """The instant from which a site's readings are those of its present occupants."""
    return instant(site.occupied_since, site.timezone) if site.occupied_since else 0


@dataclass(frozen=True)
class Window:
    """Bounds as a caller gave them. Without `start`, it has at most `default_days` local days."""

    start: date | datetime | None = None
    end: date | datetime | None = None
    default_days: int = LONGEST_WINDOW_DAYS
    to_present: bool = True  # without `end`, it ends at the fleet's present and not with a silent site's data
    whole_days: bool = False  # without `end`, it leaves out a last day that the site has only begun

    def bounds(self, timezone: str) -> tuple[int | None, int | None]:
        """The stated bounds as instants."""
        start, end = (instant(bound, timezone) if bound else None for bound in (self.start, self.end))
        if start is not None and end is not None:
            if end <= start:
                raise InvalidInput("`end` must be after `start`. It is exclusive.")
            if end - start > LONGEST_WINDOW_DAYS * DAY:
                raise InvalidInput(f"A window may be up to {LONGEST_WINDOW_DAYS} days long.")
        return start, end

    def at(
        self, site: OccupiedSite, extent: Span | None, present: int = 0, *, present_occupants: bool = True
    ) -> Span:
        """The start and end for one site, whose data has the given extent. They are equal if it is empty."""
        if not site.has_timezone and any(
            not getattr(bound, "tzinfo", None) for bound in (self.start, self.end) if bound
        ):
            raise NoTimezone("Give `start` and `end` with an offset, or set it")
        start, end = self.bounds(site.timezone)
        first, last = extent or (start or end or 0,) * 2
        if self.whole_days and (midnight := _midnight(last, site.timezone)) > first:
            last = midnight
        last = max(last, present) if extent and self.to_present else last
        if end is None:
            end = last if start is None else min(last, start + LONGEST_WINDOW_DAYS * DAY)
        if start is None:
            start = max(_midnight(end - 1, site.timezone, self.default_days - 1), first)
        if present_occupants and site.occupied_since:
            start = max(start, moved_in(site))
        return start, max(start, end)

    def horizon(self, data_ends: Ints) -> Ints:
        """For data that ends at these instants, one before which it makes no difference where it starts."""
        ends = np.minimum(data_ends, instant(self.end)) if self.end else data_ends
        return ends - (self.default_days + 3) * DAY  # for any zone, and an unfinished day


@lru_cache(maxsize=1024)
def _midnight(moment: int, timezone: str, days_before: int = 0) -> int:
    """Cached, since nearly all sites of a fleet end at the same few moments."""
    return instant(date_of(moment, timezone) - timedelta(days_before), timezone)
