"""The figures by which a home is compared with its peers. A refresh stores those of the default window."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from datetime import date, timedelta
from typing import Any

import numpy as np
from pydantic import BaseModel

from service.analysis.days import Days
from service.analysis.end_uses.always_on import always_on_kw
from service.analysis.fleet.segment_traits import Facts, is_value
from service.analysis.households.shapes import mean_day
from service.arrays import Mask
from service.clock.windows import Window
from service.errors import Unavailable
from service.fleet.segment_end_uses import end_uses_of
from service.households.groups import HOUSEHOLD_GROUPS
from service.households.training import rounded
from service.models.answering import Answerer
from service.readings.coverage import Reliability, reliability_of_days
from service.readings.loader import shared_days
from service.store import peers
from service.store import sites as site_store
from service.store.peers import StoredFigures
from service.store.sites import Selection, Site

DEFAULT_DAYS = 90
DEFAULT_WINDOW = Window(default_days=DEFAULT_DAYS, whole_days=True)
FEWEST_DAYS_TO_COMPARE = 7
HOMES = HOUSEHOLD_GROUPS.eligible(Selection(has_timezone=True))


class Use(BaseModel):
    start: date
    end: date  # exclusive
    days: int
    kwh_by_hour: list[float]
    always_on_kw: float
    trust: Reliability

    @property
    def middle(self) -> float:
        """Of its period, as the number of a day."""
        return (self.start.toordinal() + self.end.toordinal()) / 2


class HomeFigures(BaseModel):
    use: Use | None  # None with too few usable days
    facts: Facts  # but for the attributes, which the site's own row has

    def with_attributes(self, attributes: dict[str, Any]) -> Facts:
        return self.facts | {
            "attribute": {name: value for name, value in attributes.items() if is_value(value)}
        }


def uses_of(days: Days, counted: Mask) -> list[Use | None]:
    """Of each site, on its counted[site, day] days."""
    hours, always_on = rounded(mean_day(days.values, counted), 5), rounded(always_on_kw(days.values, counted))
    uses: list[Use | None] = [None] * len(counted)
    for row in np.flatnonzero(counted.sum(axis=1) >= FEWEST_DAYS_TO_COMPARE).tolist():
        dates = days.dates[row, counted[row]]
        uses[row] = Use(
            start=dates[0].item(),
            end=dates[-1].item() + timedelta(1),
            days=len(dates),
            kwh_by_hour=hours[row],
            always_on_kw=always_on[row],
            trust=Reliability(**reliability_of_days(days, row)),
        )
    return uses


def store_figures(answerer: Answerer, homes: Sequence[Site]) -> list[HomeFigures]:
    """As with answers, a request that finds the database busy has them without storing them."""
    source = answerer.source
    with source.database.read() as connection:
        end_uses_id = peers.fleet_state(connection, source.tenant_id).end_uses_id
    present_version = source.present().version(HOUSEHOLD_GROUPS.feeds)
    days = shared_days(source, homes, DEFAULT_WINDOW)
    end_uses = end_uses_of(answerer, homes) if end_uses_id else {}
    figures = [
        HomeFigures(
            use=use,
            facts={
                "end-use": end_uses.get(home.id, {}),
                "meter": {"unmetered generation": lacks_generation},
                "place": {name: getattr(home, name) for name in ("weather_site", "subdivision", "timezone")},
            },
        )
        for home, use, lacks_generation in zip(
            homes, uses_of(days, days.usable), days.lacks_generation.tolist(), strict=True
        )
    ]
    rows = [
        StoredFigures(
            home.id, home.days_version, present_version, end_uses_id, its.model_dump_json().encode()
        )
        for home, its in zip(homes, figures, strict=True)
    ]
    with (
        nullcontext() if answerer.must_store else suppress(Unavailable),
        source.database.write(wait=answerer.must_store) as connection,
    ):
        existing = site_store.lock_rows(connection, [home.id for home in homes])
        peers.save(connection, [row for row in rows if row.site_id in existing])
    return figures
