"""`end-uses`: what is behind a home's one meter. It needs no labels, and learns nothing from the fleet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from service.analysis.end_uses.heating_and_cooling import WHOLE_YEAR_DAYS
from service.analysis.end_uses.odds import USUAL_SHARE
from service.analysis.end_uses.solar import LEAST_NIGHT_KW
from service.clock.peak_hours import PeakHours
from service.clock.windows import Window
from service.end_uses.cars import find_cars
from service.end_uses.home_days import FEWEST_DAYS_FOR_END_USES, CannotTell, HomeDays, lack_of_days
from service.end_uses.panels import find_panels
from service.end_uses.reply import LIKELY, EndUse, EndUsesAnswer, SolarPanels
from service.end_uses.weather_loads import find_weather_loads
from service.errors import Refusal
from service.models.kind import Model, PlainData, Scope, Trained, Training
from service.models.renewal import YEAR_DAYS, RenewalSettings, YearlyKind, period_of, renew_days
from service.readings.channel_sums import CONSUMPTION
from service.readings.coverage import (
    FIRST_LOOK_DAYS,
    judged_recent_first,
    refusal_of_days,
    reliability_of_days,
)
from service.readings.source import Source
from service.store.sites import Site
from service.warnings import DataWarning


def _share_of_homes(that: str) -> Any:
    return Field(USUAL_SHARE, ge=0.001, le=0.9, description=f"The share of homes that you expect to {that}.")


class EndUseSettings(PeakHours, RenewalSettings):
    """A car's charging in the peak hours counts as movable."""

    ev_share: float = _share_of_homes("charge a car")
    heating_share: float = _share_of_homes("heat with electricity")
    cooling_share: float = _share_of_homes("run air conditioning")
    solar_share: float = _share_of_homes("have solar panels, among those without an export channel")


@dataclass(frozen=True)
class EndUseParameters:
    renew_days: int


class EndUses(YearlyKind[EndUseSettings, EndUseParameters, EndUsesAnswer]):
    """The home's always-on load, and whether it has electric heating, cooling, solar panels and a car."""

    name = "end-uses"
    scope = Scope.FLEET
    site_kind = "household"
    assignment = "detected"
    assigns_several = True
    uses_weather = True
    most_training_sites = 100  # it only counts them
    settings, parameters, answer = EndUseSettings, EndUseParameters, EndUsesAnswer

    def missing_requirements(self, source: Source, sites: Sequence[Site]) -> list[str | None]:
        return judged_recent_first(
            source,
            sites,
            CONSUMPTION,
            (FIRST_LOOK_DAYS, YEAR_DAYS),
            lambda _, days, row: lack_of_days(days, row),
        )

    def train(
        self, training: Training[EndUseSettings, EndUseParameters], summaries: Sequence[PlainData]
    ) -> Trained[EndUseParameters]:
        days = renew_days(training, training.population)
        return Trained(EndUseParameters(days), {"homes": training.population, "renew_days": days})

    def describe(
        self,
        model: Model[EndUseSettings, EndUseParameters],
        source: Source,
        sites: Sequence[Site],
        window: Window,
    ) -> list[EndUsesAnswer | Refusal]:
        homes = HomeDays(source, sites, window)
        lacks = [lack_of_days(homes.days, row) for row in range(len(sites))]
        findings = [] if all(lacks) else _findings(homes, model.settings)
        return [
            refusal_of_days(homes.days, row, sites[row], lack)
            if lack
            else _answer(homes, row, *findings[row])
            for row, lack in enumerate(lacks)
        ]


Findings = dict[str, EndUse | CannotTell]


def _findings(homes: HomeDays, settings: EndUseSettings) -> list[tuple[Findings, bool]]:
    """For each home, its end uses by name, and whether it had weather."""
    panels = find_panels(homes, settings.solar_share)
    cars, charged = find_cars(homes, settings.ev_share, settings.peak)
    hidden_by_day = [
        isinstance(solar, SolarPanels) and bool(solar.array_kw) and solar.seen_in != "generation"
        for solar in panels
    ]
    heating, cooling, has_weather = find_weather_loads(
        homes, charged, np.array(hidden_by_day), (settings.heating_share, settings.cooling_share)
    )
    return [
        (
            {"cooling": cooling[row], "ev": cars[row], "heating": heating[row], "solar": panels[row]},
            has_weather[row],
        )
        for row in range(len(panels))
    ]


def _answer(homes: HomeDays, row: int, findings: Findings, has_weather: bool) -> EndUsesAnswer:
    unseen = homes.too_few_shapes(row, FEWEST_DAYS_FOR_END_USES)
    solar = findings["solar"]
    if homes.always_on[row] < LEAST_NIGHT_KW and isinstance(solar, EndUse) and solar.probability >= LIKELY:
        unseen = unseen or CannotTell(
            "It has solar panels and draws nothing on many nights, as with a battery."
        )
    warnings = [
        DataWarning(
            code="cannot-tell", detail=f"Cannot tell `{name}`. {finding.reason}", evidence={"end_use": name}
        )
        for name, finding in {"always_on_kw": unseen, **findings}.items()
        if isinstance(finding, CannotTell)
    ]
    told: dict[str, Any] = {name: use if isinstance(use, EndUse) else None for name, use in findings.items()}
    if not has_weather and (told["heating"] or told["cooling"]):
        detail = (
            "Heating and cooling are told from the seasons, so pools and holiday homes may pass for them."
        )
        warnings.append(DataWarning(code="no-weather", detail=detail))
    if (days := homes.whole[row].sum()) < WHOLE_YEAR_DAYS:
        warnings.append(
            DataWarning(code="short-history", detail=f"The yearly figures are scaled from {days} days.")
        )
    always_on = None if unseen else round(homes.always_on[row], 3)
    return EndUsesAnswer(
        detected=[name for name, use in told.items() if use and use.probability >= LIKELY],
        kwh_per_day=round(homes.hours[row, homes.whole[row]].sum(dtype=float) / days, 2),
        always_on_kw=always_on,
        always_on_kwh_per_year=always_on and round(always_on * 24 * YEAR_DAYS),
        **told,
        **period_of(homes.days, row),
        **reliability_of_days(homes.days, row, *warnings),
    )


END_USES = EndUses()
