"""Changes of use on real homes: how many injected ones are found, and how often untouched homes are flagged.

A case is a real home on a random day with eight well-measured weeks before it. It is judged as a night judges
it, from its last 90 days. The other homes of its set, untouched, are its fleet.
"""

from collections import defaultdict

import numpy as np

from benchmarks.harness import scaled
from benchmarks.use_changes_data import YEAR, read_days
from service.analysis.use_changes.changes import common_course, find_changes
from service.analysis.use_changes.daily_features import DailyFeatures
from service.models.change_feed import OLDEST_NEWS_DAYS, SAME_STEP_DAYS, SAME_TURN_DAYS
from service.use_changes.history import RECENT_DAYS

STEPS = "higher", "lower"
MONTH, WEEK = 30, 7


def features_of(hours, daily):
    measured = np.isfinite(hours).sum(axis=2, keepdims=True)
    filled = np.where(np.isnan(hours), np.nansum(hours, axis=2, keepdims=True) / measured.clip(1), hours)
    whole = (measured[..., 0] >= 22) & (filled.sum(axis=2) >= 0.1)
    return DailyFeatures(filled, whole, np.full_like(whole, daily))


def standby(hours, day, generator):
    """Each hour is one of the lowest fifth of the home's hours in the four weeks before."""
    ordered = np.sort(hours[:, max(day - 28, 0) : day].reshape(len(hours), -1), axis=1)
    count = np.isfinite(ordered).sum(axis=1)[:, None, None]
    drawn = (generator.random(hours[:, day:].shape) * count / 5).astype(int)
    return ordered[np.arange(len(hours))[:, None, None], drawn]


def back_after_two_weeks(hours, day, generator):
    hours[:, day - 14 : day] = standby(hours[:, :day], day - 14, generator)
    return hours[:, day:]


def extra(shape):
    """Adds 40% of the home's mean use of the four weeks before, in a shape[hour]."""

    def added(hours, day, _):
        daily = 24 * np.nanmean(hours[:, max(day - 28, 0) : day], axis=(1, 2), keepdims=True)
        return hours[:, day:] + 0.4 * daily * shape / shape.sum()

    return added


def heating_ends(shape):
    """Until the day, simulated heating in a shape[hour] adds one to three times the home's own use."""

    def ended(hours, day, generator):
        before = hours[:, :day]
        daily = (
            24 * np.nanmean(before, axis=(1, 2), keepdims=True) * generator.uniform(1, 3, (len(hours), 1, 1))
        )
        daily = daily * generator.lognormal(0, 0.25, (len(hours), day, 1))
        before += daily * shape / shape.sum() * generator.gamma(9, 1 / 9, before.shape)
        return hours[:, day:]

    return ended


def times(factor):
    return lambda hours, day, _: hours[:, day:] * factor


# What each does from a day on, what should be found, and within how many days.
INJECTIONS = {
    "standby only": (standby, "vacant", 10),
    "15% of use": (times(0.15), "vacant", 10),
    "return": (back_after_two_weeks, "reoccupied", 5),
    "40% more": (times(1.4), "higher", MONTH),
    "40% less": (times(0.6), "lower", MONTH),
    "40% more, constant": (extra(np.ones(24)), "higher", MONTH),
    "40% more, evenings": (extra(np.isin(np.arange(24), range(17, 23))), "higher", MONTH),
}
# Here a vacancy is a false alarm.
HOURS = np.arange(24)
DECOYS = {
    "nothing changes": (times(1), "vacant", 10),
    "storage heating ends": (heating_ends(HOURS < 7), "vacant", 10),
    "steady heating ends": (heating_ends(np.ones(24)), "vacant", 10),
    "timed heating ends": (
        heating_ends(np.interp(HOURS, [5, 7, 10, 16, 19, 23], [0.2, 3, 1, 1, 3, 1])),
        "vacant",
        10,
    ),
}


class Homes:
    def __init__(self, days, *, weather=True, fleet=True, daily=False):
        self.hours, self.day_off, self.features = days.hours, days.day_off, features_of(days.hours, daily)
        self.daily = daily
        self.parts = self.features.hours, self.features.whole, self.features.coarse
        self.temperature = days.temperature + (0 if weather else np.nan)
        self.others = common_course(self.features) + (0 if fleet else np.nan)
        self.home_years = np.isfinite(self.features.kwh).sum() / YEAR

    def judged(self, features, homes, days):
        """For features[case, day] of the homes[case, 1] on days[case, day]."""
        around = self.temperature[homes, days], self.day_off[homes, days], self.others[days]
        return find_changes(features, *around).by_site

    def found(self, injection, count, window=RECENT_DAYS):
        """The shares of the cases in which it was listed in time, and in which it was confirmed."""
        inject, change, within = injection
        known, generator = np.isfinite(self.features.kwh), np.random.default_rng(0)
        needed = min(56 + within, known.shape[1])
        whole = np.lib.stride_tricks.sliding_window_view(known, needed, axis=1).mean(axis=2) > 0.9
        homes, firsts = generator.choice(np.argwhere(whole), count).T[..., None]
        days = firsts + needed + np.arange(-window, 0)
        hours = np.where(days[..., None] < 0, np.nan, self.hours[homes, days.clip(0)])
        day = window - within
        hours[:, day:] = inject(hours, day, generator)
        hits = [
            [item.confirmed for item in items if item.change == change and abs(item.day - day) <= WEEK]
            for items in self.judged(features_of(hours, self.daily), homes, days.clip(0)).values()
        ]
        return sum(map(bool, hits)) / count, sum(map(any, hits)) / count

    def flagged(self, every=None):
        """Confirmed steps, all listed steps and vacancies a home-year.

        They are found by looking back on all days at once, or else on every so many nights.
        """
        homes, length = np.arange(len(self.hours))[:, None], len(self.others)
        listed, confirmed = defaultdict(list), defaultdict(list)  # days, by home and change
        for end in range(length, WEEK, -every)[::-1] if every else [length]:
            days = np.arange(max(end - RECENT_DAYS, 0) if every else 0, end)[None]
            features = DailyFeatures(*(part[homes, days] for part in self.parts))
            for home, items in self.judged(features, homes, days.repeat(len(homes), axis=0)).items():
                for item in items:
                    day, apart = days[0, item.day], SAME_STEP_DAYS if item.change in STEPS else SAME_TURN_DAYS
                    for told in (listed, confirmed)[: 1 + item.confirmed]:
                        is_new = all(abs(past - day) > apart for past in told[home, item.change])
                        if not every or (is_new and end - day <= OLDEST_NEWS_DAYS):
                            told[home, item.change].append(day)
        return [
            sum(len(days) for (_, change), days in told.items() if change in changes) / self.home_years
            for told, changes in ((confirmed, STEPS), (listed, STEPS), (listed, ["vacant"]))
        ]


def main():
    sets = {name: read_days(f"households/{name}") for name in ("london", "hue", "swiss", "fontana")}
    fleets = {name: Homes(days) for name, days in sets.items()}
    fleets["london, from daily readings"] = Homes(sets["london"], daily=True)
    fleets["london, each home alone"] = Homes(sets["london"], fleet=False)
    fleets["london, alone and without weather"] = Homes(sets["london"], weather=False, fleet=False)
    for name, homes in fleets.items():
        count = scaled(1000, 20)
        print(f"{name}, {homes.home_years:.0f} home-years, {count} cases of each:")
        for how, injection in INJECTIONS.items():
            print("  {}: {:.0%} listed in time, {:.0%} confirmed".format(how, *homes.found(injection, count)))
        for how, decoy in DECOYS.items():
            print(f"  {how}: {homes.found(decoy, count)[0]:.0%} called vacant")
        for how, every in (("looking back", None), ("on every third night", 3)):
            counts = "{:.2f} confirmed steps, {:.2f} listed, {:.2f} vacancies".format(*homes.flagged(every))
            print(f"  untouched, {how}: {counts} a home-year")


if __name__ == "__main__":
    main()
