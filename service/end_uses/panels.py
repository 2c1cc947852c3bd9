"""Each home's solar panels, with the evidence in words."""

from typing import Literal

import numpy as np

from service.analysis.days import Days, DayState
from service.analysis.end_uses.heating_and_cooling import WHOLE_YEAR_DAYS
from service.analysis.end_uses.solar import (
    FEWEST_DAYS_FOR_SOLAR,
    LEAST_DAILY_KWH,
    MiddayDips,
    follows_the_sun,
    size_from_import,
    size_from_output,
)
from service.analysis.end_uses.sun import yearly_yield
from service.analysis.readings import Role
from service.end_uses.home_days import USUAL_LATITUDE, CannotTell, HomeDays
from service.end_uses.reply import LIKELY, SolarPanels, stated
from service.readings.loader import load_days

METERED = 0.99  # the probability where a channel shows it
Outward = Literal["generation", "export"]
OUTWARD: tuple[Outward, ...] = ("generation", "export")
VERBS = {"generation": "generated", "export": "exported"}


def find_panels(homes: HomeDays, share_with_panels: float) -> list[SolarPanels | CannotTell]:
    """A generation or export channel settles it. Otherwise the import does, by falling away around noon."""
    metered: dict[int, SolarPanels] = {}
    outward = np.flatnonzero(homes.days.lacks_generation | (np.array(homes.days.basis) != Role.IMPORT.value))
    for channel in OUTWARD:
        if rows := [row for row in outward.tolist() if row not in metered]:
            days = load_days(homes.source, [homes.sites[row] for row in rows], homes.window, channel)
            found = {row: _from_output(homes, row, channel, days, place) for place, row in enumerate(rows)}
            metered |= {row: panels for row, panels in found.items() if panels}
    dips = MiddayDips.of(homes.hours, homes.shaped)
    return [
        metered.get(row) or _from_import(homes, row, dips, probability)
        for row, probability in enumerate(dips.probability(share_with_panels))
    ]


def _from_output(homes: HomeDays, row: int, channel: Outward, days: Days, place: int) -> SolarPanels | None:
    usable, latitude = days.usable[place], homes.latitudes[row] or USUAL_LATITUDE
    whole = usable | (days.state[place] == DayState.COARSE)
    size, daily = None, float(days.values[place, whole].sum()) / max(whole.sum(), 1)
    if follows_the_sun(kwh := days.values[place, usable]):
        own_use = np.nan_to_num(homes.always_on[row]) if channel == "export" else 0
        size = size_from_output(kwh, days.dates[place, usable], latitude, own_use)
    elif usable.any() or daily < LEAST_DAILY_KWH:
        return None
    yearly = size and size * yearly_yield(latitude)
    if whole.sum() >= WHOLE_YEAR_DAYS:
        yearly = 365 * daily if channel == "generation" else yearly and max(yearly, 365 * daily)
    when = ", mainly in daylight" if size else "; the readings are too coarse to show at which hours"
    return SolarPanels(
        probability=METERED if size else 0.95,
        kwh_per_year=yearly and round(yearly),
        evidence=f"It {VERBS[channel]} {daily:.1f} kWh a day over {whole.sum()} days{when}.",
        array_kw=size and round(size, 1),
        seen_in=channel,
    )


def _from_import(homes: HomeDays, row: int, dips: MiddayDips, probability: float) -> SolarPanels | CannotTell:
    if np.isnan(probability):
        return homes.too_few_shapes(row, FEWEST_DAYS_FOR_SOLAR) or CannotTell(
            "It draws nothing on most nights, so there is no load for the sun to hide."
        )
    size, latitude = 0.0, homes.latitudes[row] or USUAL_LATITUDE
    if (probability := stated(probability, is_seen=dips.dipping[row] > 0)) >= LIKELY:
        shaped = homes.shaped[row]
        size = size_from_import(homes.hours[row, shaped], homes.days.dates[row, shaped], latitude)
    return SolarPanels(
        probability=probability,
        kwh_per_year=round(size * yearly_yield(latitude), -2),
        evidence=f"On {dips.dipping[row]} of {dips.days[row]} days its import around noon fell far below "
        "the lowest of the night.",
        array_kw=round(size, 1) or None,
        seen_in="import",
    )
