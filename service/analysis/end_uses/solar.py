"""Whether a home has solar panels, and how large they are."""

from typing import NamedTuple

import numpy as np

from service.analysis.end_uses.always_on import NIGHT_HOURS, QUIET_NIGHTS, quantile_of_days
from service.analysis.end_uses.odds import USUAL_SHARE, Evidence, log_ratio, probability_of
from service.analysis.end_uses.sun import clear_sky
from service.arrays import Dates, Floats, Ints, Mask

MIDDAY, DAYLIGHT = slice(9, 17), slice(7, 20)
LEAST_NIGHT_KW = 0.02  # a night with less, as behind a battery, leaves nothing to compare with
DIP, HIGHEST_DIP_KW = 0.3, 0.1  # a heat pump that is locked out at noon also dips, but not to nothing
LONG_DIP_HOURS = 3
FEWEST_DAYS_FOR_SOLAR, LEAST_JUDGED = 14, 0.2  # the latter a share of the days
RECENT_DAYS, RECENT_WEIGHT = 42, 0.7  # so that new panels are found
LEAST_BY_DAY = 0.7  # of what a channel that follows the sun carries
LEAST_DAILY_KWH = 0.1
PEAK_QUANTILE = 0.95  # of days
SMALLEST_KW, LARGEST_KW = 0.5, 15
USUAL_KW, TRUST_IN_IMPORT = 4.0, 0.6  # import alone says little of the size, so it is drawn to the usual one
CLEAR_DAYS = 0.2  # the share of days that are taken to be cloudless


class MiddayDips(NamedTuple):
    """[site]"""

    days: Ints  # whose night had a load to compare with
    dipping: Ints  # of those, the days on which the import fell far below it around noon
    can_tell: Mask
    evidence: Evidence

    @classmethod
    def of(cls, imported: Floats, whole: Mask) -> "MiddayDips":
        """From kWh[site, day, hour], on the whole[site, day] days."""
        night = imported[..., NIGHT_HOURS].min(axis=2)
        judged = whole & (night > LEAST_NIGHT_KW)
        floor = np.minimum(night, quantile_of_days(night, judged, QUIET_NIGHTS)[:, None])
        limit = np.minimum(DIP * floor, HIGHEST_DIP_KW)[..., None]
        hours = judged * (imported[..., MIDDAY] < limit).sum(axis=2)
        days, recent = judged.sum(axis=1), judged[:, ::-1].cumsum(axis=1)[:, ::-1] <= RECENT_DAYS

        def share(dips: Mask) -> Floats:
            lately = RECENT_WEIGHT * (dips & recent).sum(axis=1) / RECENT_DAYS
            return np.maximum(dips.sum(axis=1) / days.clip(1), lately)

        evidence = {
            "days with a dip": np.log(share(hours > 0) + 0.01),
            "days with a long dip": np.sqrt(share(hours >= LONG_DIP_HOURS)),
            # A heavy load can take all that the panels give, and then the lack of dips says less.
            "load at night": np.log(np.nan_to_num(quantile_of_days(night, judged, 0.5)).clip(0.05, 2)),
        }
        enough = days >= np.maximum(FEWEST_DAYS_FOR_SOLAR, LEAST_JUDGED * whole.sum(axis=1))
        return cls(days, (hours > 0).sum(axis=1), enough, evidence)

    def probability(self, share_with_panels: float = USUAL_SHARE) -> Floats:
        """NaN with too few days."""
        probability = probability_of(log_ratio("solar", self.evidence), share_with_panels)
        return np.where(self.can_tell, probability, np.nan)


def follows_the_sun(kwh: Floats) -> bool:
    """Whether export or generation[day, hour] is more than a trickle, and flows mainly by day."""
    return bool(kwh.sum() > LEAST_DAILY_KWH * len(kwh) and kwh[:, DAYLIGHT].sum() > LEAST_BY_DAY * kwh.sum())


def _noon(by_hour: Floats) -> float:
    return float(np.average(np.arange(24) + 0.5, weights=by_hour + 1e-9))


def size_from_output(kwh: Floats, dates: Dates, latitude: float, own_use: float = 0) -> float:
    """kW of panels from generation[day, hour], or from export and the kW that the home always uses itself."""
    best_hours = clear_sky(dates, latitude, _noon(kwh.sum(axis=0))).max(axis=1).clip(0.1)
    return float(
        (np.quantile(kwh.max(axis=1), PEAK_QUANTILE) + own_use) / np.quantile(best_hours, PEAK_QUANTILE)
    )


def size_from_import(imported: Floats, dates: Dates, latitude: float) -> float:
    """Roughly the kW of panels, from import[day, hour].

    It is the size that would hide the home's load in as many hours of daylight as the meter shows, on the
    clearest days. The load is taken to be like that of the same day's dark hours.
    """
    loads = imported[:, NIGHT_HOURS]
    hidden = imported < DIP * loads.min(axis=1, keepdims=True)
    sun = clear_sky(dates, latitude, _noon(hidden.sum(axis=0)))
    lit = sun > 0.01
    clearness = (hidden & lit).sum(axis=1) / lit.sum(axis=1).clip(1)
    lit &= (clearness >= np.quantile(clearness, 1 - CLEAR_DAYS))[:, None]
    if not lit.any():
        return USUAL_KW
    hidden_from = loads[np.nonzero(lit)[0]] / sun[lit][:, None]  # kW of panels[lit hour, load]
    fitted = np.quantile(hidden_from, hidden[lit].mean()).clip(SMALLEST_KW, LARGEST_KW)
    return float(USUAL_KW * (fitted / USUAL_KW) ** TRUST_IN_IMPORT)
