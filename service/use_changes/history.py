"""A site's changes of use over a period.

Without `start`, the period is a year. Its last 90 days are always searched on their own, as a night has them
at hand, and what they show is added to the year's changes. Those come from the standing answer where it still
holds, so most nights read no older day.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import orjson

from service.analysis.days import Days
from service.analysis.use_changes.daily_features import WHOLE_STATES
from service.analysis.use_changes.vacancy import FEWEST_QUIET_DAYS, FEWEST_USUAL_DAYS
from service.clock.local_time import date_of
from service.clock.windows import LONGEST_WINDOW_DAYS, Window, WindowQuery
from service.errors import Refusal
from service.models.change_feed import OLDEST_NEWS_DAYS, SAME_STEP_DAYS
from service.models.kind import Subject
from service.readings.channel_sums import CONSUMPTION
from service.readings.coverage import count_states, judged_recent_first, refusal_of_days, reliability_of_days
from service.readings.source import Source
from service.store.sites import Site
from service.use_changes.replies import UseChange, UseChanges
from service.use_changes.search import Search
from service.use_changes.standing import memos_and_told

YEAR_DAYS, RECENT_DAYS = 365, 90
LOOK_BACK_DAYS = 90  # read before a period, to know what was usual when it began
FEWEST_DAYS_FOR_CHANGES = FEWEST_USUAL_DAYS + FEWEST_QUIET_DAYS

Answers = list[UseChanges | Refusal]


def use_changes(source: Source, subjects: Sequence[Subject], query: WindowQuery) -> Answers:
    sites = [subject.site for subject in subjects]
    if query.start:
        return _from_start(source, subjects, query.start, query.end)
    recent = Search.of(source, sites, query.window(RECENT_DAYS, whole_days=True))
    answered = np.flatnonzero(recent.measured_days >= FEWEST_DAYS_FOR_CHANGES).tolist()
    ends = dict(zip(answered, (recent.days.dates[answered, -1:].ravel() + 1).tolist(), strict=True))
    memos, told = memos_and_told(source, subjects, ends)
    items = {row: recent.items(row) for row in answered}
    earlier = {row: told[row] for row in told if not _vacancy_in_doubt(told[row], items[row])}
    has_older_days = recent.days.inside.sum(axis=1) >= RECENT_DAYS
    if unknown := [row for row in answered if row not in earlier and has_older_days[row]]:
        window = query.window(YEAR_DAYS + LOOK_BACK_DAYS, whole_days=True)
        year = Search.of(source, [sites[row] for row in unknown], window)
        earlier |= {row: year.items(place) for place, row in enumerate(unknown)}
    answers: dict[int, UseChanges] = {}
    for row, end in ends.items():
        listed = continued(earlier[row], items[row], end) if row in earlier else items[row]
        answers[row] = _answer(recent, recent.days, row, listed, end - timedelta(YEAR_DAYS))
        answers[row]._memo = memos[row]
    return [answers.get(row) or _refusal(recent.days, row, subject) for row, subject in enumerate(subjects)]


def _vacancy_in_doubt(told: list[UseChange], recent: list[UseChange]) -> bool:
    """The recent days no longer show how a vacancy began, so they cannot tell whether it has ended."""
    last = _last_turn(told)
    if not last or last.change != "vacant":
        return False
    seen = _last_turn(recent)
    return not seen or (seen.change == "reoccupied" and seen.date <= last.date)


def _from_start(source: Source, subjects: Sequence[Subject], start: date, end: date | None) -> Answers:
    sites = [subject.site for subject in subjects]
    # The wider window would hide an `end` before `start`.
    zones = {site.timezone for site in sites}
    starts = {zone: date_of(Window(start, end).bounds(zone)[0] or 0, zone) for zone in zones}
    room = LONGEST_WINDOW_DAYS - 2 - (end.toordinal() - start.toordinal()) if end else LOOK_BACK_DAYS
    wider = Window(start - timedelta(min(max(room, 0), LOOK_BACK_DAYS)), end, whole_days=True)
    search, firsts = Search.of(source, sites, wider), [starts[site.timezone] for site in sites]
    is_asked = search.days.dates >= np.array(firsts, "datetime64[D]")[:, None]
    asked = replace(search.days, measured=np.where(is_asked, search.days.measured, np.nan))
    enough = search.measured_days >= FEWEST_DAYS_FOR_CHANGES
    enough &= (np.isfinite(search.features.kwh) & is_asked).any(axis=1)
    return [
        _answer(search, asked, row, search.items(row), firsts[row])
        if enough[row]
        else _refusal(asked, row, subject)
        for row, subject in enumerate(subjects)
    ]


def continued(earlier: list[UseChange], recent: list[UseChange], end: date) -> list[UseChange]:
    """With the recent changes that are news. Those early in their window had too few days before them."""
    items = [item for item in earlier if item.confirmed]
    for item in recent:
        if (end - item.date).days > OLDEST_NEWS_DAYS:
            continue
        if item.is_step:
            alike = (other.date for other in items if other.change == item.change)
            is_news = all(abs((item.date - other).days) > SAME_STEP_DAYS for other in alike)
        else:
            last = _last_turn(items)
            is_news = (
                item.change != last.change and item.date > last.date if last else item.change == "vacant"
            )
        if is_news:
            items.append(item)
    return sorted(items, key=lambda item: item.date)


def _last_turn(items: Sequence[UseChange]) -> UseChange | None:
    """The latest vacancy or return."""
    return next((item for item in reversed(items) if not item.is_step), None)


def _answer(search: Search, days: Days, row: int, items: list[UseChange], start: date) -> UseChanges:
    """A vacancy that has not ended is listed however long ago it began."""
    last = _last_turn(items)
    vacancy = last if last and last.change == "vacant" else None
    allowed = {"weather": search.changes.has_weather[row], "other-sites": search.has_others[row]}
    return UseChanges(
        status="vacant" if vacancy else "occupied",
        vacant_since=vacancy.date if vacancy else None,
        start=start,
        end=days.dates[row, -1].item() + timedelta(1),
        allowed_for=[cause for cause, was in allowed.items() if was],
        items=[item for item in items if item.date >= start or item is vacancy],
        **reliability_of_days(days, row, *search.warnings(row)),
    )


def _shortfall(days: Days, row: int, measured: int) -> str | None:
    if measured >= FEWEST_DAYS_FOR_CHANGES:
        return None
    states = ", ".join(f"{count} {state}" for state, count in count_states(days, row).items()) or "none"
    return f"Needs {FEWEST_DAYS_FOR_CHANGES} whole days with use above zero, and the period has {states}."


def _refusal(days: Days, row: int, subject: Subject) -> Refusal:
    """It replaces the stored answer, so it hands on the changes that were told, lest they be told again."""
    refusal = refusal_of_days(days, row, subject.site, _shortfall(days, row, 0) or "")
    if subject.standing and (items := orjson.loads(subject.standing)["items"]):
        refusal.evidence["standing"] = {"items": items}
    return refusal


def lacking_days(source: Source, sites: Sequence[Site]) -> list[str | None]:
    """For each site, why it gets no answer by default, or None."""

    def lacks(_: Site, days: Days, row: int) -> str | None:
        return _shortfall(days, row, sum(map(days.listed_counts[row].__getitem__, WHOLE_STATES)))

    return judged_recent_first(source, sites, CONSUMPTION, (FEWEST_DAYS_FOR_CHANGES + 3, RECENT_DAYS), lacks)
