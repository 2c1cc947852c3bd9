"""Each home's electric car, with the evidence in words."""

import numpy as np

from service.analysis.end_uses.charging import FEWEST_DAYS_FOR_CAR, Charging, find_charging
from service.arrays import Floats, Mask
from service.end_uses.home_days import CannotTell, HomeDays
from service.end_uses.reply import LIKELY, ElectricCar, stated

SHARE_IN_USUAL_HOURS = 2 / 3  # of the charging
MOSTLY = 0.5  # of a home's days, to set its resolution


def find_cars(
    homes: HomeDays, share_with_car: float, peak: Mask
) -> tuple[list[ElectricCar | CannotTell], Floats]:
    """For each home, and the kWh[site, day, hour] of the cars that are likely. `peak` is [hour]."""
    cars: list[ElectricCar | CannotTell] = []
    charged = np.zeros_like(homes.hours)
    for row in range(len(homes.sites)):
        kw = homes.too_few_shapes(row, FEWEST_DAYS_FOR_CAR) or _as_metered(homes, row)
        if isinstance(kw, CannotTell):
            cars.append(kw)
            continue
        charging = find_charging(kw, homes.always_on[row], share_with_car)
        days = int(np.isfinite(kw[:, 0]).sum())
        if round(charging.probability, 3) >= LIKELY and charging.kwh.any():
            charged[row, homes.days.inside[row]] = charging.kwh
            cars.append(_car(charging, days, peak))
        else:
            cars.append(_no_car(charging, days))
    return cars, charged


def _as_metered(homes: HomeDays, row: int) -> Floats | CannotTell:
    """kW[day, slot] at the meter's own resolution. The loader spreads long readings over their slots."""
    inside = homes.days.inside[row]
    shaped = homes.shaped[row, inside]
    for kw in (2 * homes.days.values[row, inside], homes.hours[row, inside]):
        differs = shaped & (np.abs(kw[:, ::2] - kw[:, 1::2]) > 1e-4).any(axis=1)
        if differs.sum() > MOSTLY * shaped.sum() or not np.ptp(kw[shaped], axis=1).any():
            return np.where(shaped[:, None], kw, np.nan)
    return CannotTell("It needs hourly or finer readings, and these are two hours long.")


def _car(charging: Charging, days: int, peak: Mask) -> ElectricCar:
    by_hour = charging.kwh.sum(axis=0, dtype=float) / days
    hours = usual_hours(by_hour)
    begins, ends = hours[0], (hours[-1] + 1) % 24
    return ElectricCar(
        probability=round(charging.probability, 3),
        kwh_per_year=round(365 * by_hour.sum()),
        evidence=f"In {days} days the load rose by about {charging.power_kw:.1f} kW, stayed there and "
        f"fell again {charging.sessions} times, mostly between {begins:02}:00 and {ends:02}:00.",
        charging_kw=round(charging.power_kw, 1),
        sessions_per_week=round(7 * charging.sessions / days, 1),
        usual_hours=hours,
        kwh_by_hour=by_hour.round(3).tolist(),
        movable_kwh_per_year=round(365 * by_hour[peak].sum()),
    )


def _no_car(charging: Charging, days: int) -> ElectricCar:
    evidence = f"In {days} days the load made no repeated steps of a charger's size."
    if charging.sessions >= 3:
        evidence = (
            f"In {days} days the load made {charging.sessions} steps of about {charging.power_kw:.1f} kW, "
            "but heating, hot water or cooking explains them better than a car."
        )
    return ElectricCar(
        probability=stated(charging.probability, is_seen=False), kwh_per_year=0, evidence=evidence
    )


def usual_hours(by_hour: Floats) -> list[int]:
    """The shortest run of hours, which may span midnight, that holds SHARE_IN_USUAL_HOURS of kWh[hour]."""
    hours = (np.arange(24)[:, None] + np.arange(24)) % 24  # [first, how many later]
    held = by_hour[hours].cumsum(axis=1)
    length = int((held.max(axis=0) >= SHARE_IN_USUAL_HOURS * by_hour.sum()).argmax())
    return hours[held[:, length].argmax(), : length + 1].tolist()
