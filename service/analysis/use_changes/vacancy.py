"""Vacancy: a week or more in which a site uses no more than it would with nobody there.

An empty home's load is flat, since only its fridge and its standby run. So a day is *quiet* if its hours vary
far less than those of the weeks before it, or if its use has all but gone. Electric heating that is switched
off in spring does much the same, but it leaves the ups and downs of daily life, and the use in waking hours.
"""

import numpy as np

from service.analysis.use_changes.daily_features import DailyFeatures
from service.arrays import Floats, Mask, kernel

FEWEST_QUIET_DAYS = 7
FEWEST_BUSY_DAYS = 3  # in a row, to end a vacancy. Fewer are a visit
FEWEST_USUAL_DAYS = 7  # that show what is usual, before a day can be quiet
MEMORY_DAYS = 21  # of the running means of what is usual
FLAT_SHARE, FLAT_KW = 0.33, 0.6  # of the usual swing; and the most that a flat day's swing may be
FLAT_SHARE_OF_LOAD = 0.45  # that swing as a share of the day's own mean load
GONE_SHARE, GONE_SWING_SHARE = 0.27, 0.4  # of the usual use, and of the usual swing
WAKING_SHARE = 0.75  # of the usual use in waking hours: the most that any quiet day has
# Readings of a whole day show no swing. Then use must fall further, or else hardly vary from the day before.
DAILY_GONE_SHARE, DAILY_STEADY_SHARE = 0.36, 0.65
STEADY_JUMP = 0.4  # of the usual jump from one day to the next
EMPTY_KW, EMPTY_KWH = 0.025, 3  # a site that begins with days like this was empty already
STUCK_KW = 0.001  # unless they have no swing at all, since even an empty home's fridge cycles
RETURN_SLACK = 1.15  # the limits are this much wider during a vacancy, so that it does not flicker
RETURN_RATIO = 3  # a day that is not flat, with this many times the vacancy's use, is not quiet


def vacant_days(features: DailyFeatures, allowance: Floats | None = None) -> tuple[Mask, Mask]:
    """[site, day]: the days of vacancies, gaps included, and all quiet days.

    `allowance` is the log of the factor by which weather and the season should raise use, on any scale.
    """
    vacant, quiet = np.zeros((2, *features.kwh.shape), bool)
    factor = np.ones(vacant.shape) if allowance is None else np.exp(allowance)
    kwh, swing, waking = map(np.ascontiguousarray, (features.kwh, features.swing_kw, features.waking_kw))
    _walk(kwh, swing, waking, factor, vacant, quiet)
    return vacant, quiet


@kernel()
def _walk(kwh: Floats, swing: Floats, waking: Floats, factor: Floats, vacant: Mask, quiet: Mask) -> None:
    """Each verdict depends on those before it, since quiet days do not count towards what is usual."""
    for site in range(len(kwh)):
        usual_use = usual_swing = usual_waking = usual_jump = quiet_use = last_kwh = 0.0
        usual_days = hourly_days = quiet_days = busy_days = first_quiet = first_busy = 0
        has_had_visit = False
        for day in range(kwh.shape[1]):
            is_vacant = quiet_days >= FEWEST_QUIET_DAYS
            vacant[site, day] = is_vacant
            use, kw = kwh[site, day] / factor[site, day], swing[site, day]
            if np.isnan(use):
                continue
            jump = abs(np.log(kwh[site, day] / last_kwh)) if last_kwh else 0.0
            slack = RETURN_SLACK if is_vacant else 1.0
            if usual_days < FEWEST_USUAL_DAYS:
                is_quiet = STUCK_KW < kw < slack * EMPTY_KW and kwh[site, day] < EMPTY_KWH
                is_quiet |= is_vacant and use < RETURN_SLACK * quiet_use
            elif np.isnan(kw) or hourly_days < FEWEST_USUAL_DAYS:
                is_steady = jump < slack * STEADY_JUMP * usual_jump
                is_quiet = use < slack * (DAILY_STEADY_SHARE if is_steady else DAILY_GONE_SHARE) * usual_use
            else:
                flat_kw = min(FLAT_SHARE * usual_swing, FLAT_SHARE_OF_LOAD * kwh[site, day] / 24, FLAT_KW)
                has_gone = (
                    use < slack * GONE_SHARE * usual_use and kw <= slack * GONE_SWING_SHARE * usual_swing
                )
                has_returned = is_vacant and use > RETURN_RATIO * quiet_use + EMPTY_KWH
                is_quiet = kw < slack * flat_kw or (has_gone and not has_returned)
                is_quiet &= waking[site, day] <= slack * WAKING_SHARE * usual_waking
            quiet[site, day], last_kwh = is_quiet, kwh[site, day]
            if is_quiet:
                first_quiet = first_quiet if quiet_days else day
                quiet_days, busy_days = quiet_days + 1, 0
                quiet_use += (use - quiet_use) / min(quiet_days, MEMORY_DAYS)
                if quiet_days == FEWEST_QUIET_DAYS:
                    vacant[site, first_quiet : day + 1] = True
                continue
            first_busy = first_busy if busy_days else day
            busy_days += 1
            if is_vacant and busy_days < FEWEST_BUSY_DAYS:
                continue
            if is_vacant:
                vacant[site, first_busy : day + 1] = False
            # A vacancy may have one busy day in its first week, but not at its start.
            if is_vacant or has_had_visit or quiet_days < FEWEST_BUSY_DAYS:
                quiet_days = 0
            has_had_visit = quiet_days > 0
            usual_days += 1
            usual_use = _learnt(usual_use, use, usual_days, 0.0)
            usual_jump += (jump - usual_jump) / min(usual_days, MEMORY_DAYS)
            if not np.isnan(kw):
                hourly_days += 1
                usual_swing = _learnt(usual_swing, kw, hourly_days, EMPTY_KW)
                usual_waking = _learnt(usual_waking, waking[site, day], hourly_days, EMPTY_KW)


@kernel()
def _learnt(usual: float, value: float, days: int, leeway: float) -> float:
    """One day counts as at most twice what is usual, or a party would make the next week look quiet."""
    counted = min(value, 2 * usual + leeway) if days > FEWEST_USUAL_DAYS else value
    return usual + (counted - usual) / min(days, MEMORY_DAYS)
