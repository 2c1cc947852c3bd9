"""Unusual episodes: a stretch of strange statuses, or an appliance that stays on for far too long."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from service.analysis.appliances.periods import Periods
from service.analysis.appliances.status_map import StatusMap
from service.analysis.arrays import HOUR, MINUTE, Ints, Mask

BRIDGE = 5 * MINUTE  # a lull or a lost sample this long does not end an episode
LONG_RUN = 0.98  # the quantile that stands for its longest usual run, since the very longest may be a fault
LEAST_OVERRUN = 20 * MINUTE
FEWEST_RUNS = 5
UNFAMILIAR_RUN = 8 * HOUR  # allowed to an appliance with too few runs to judge by
MOSTLY_ON = 0.9


@dataclass(frozen=True, slots=True)
class Episode:
    cause: Literal["unusual_status", "stuck_on"]
    start: int  # ms
    end: int
    appliances: list[int]
    severity: float  # how far it went, as a multiple of the limit


def longest_normal_run(time: Ints, running: Mask, factor: float) -> int | None:
    """In ms, from one appliance's minutes. None for one that is meant to stay on."""
    if running.mean() > MOSTLY_ON:
        return None
    runs = _runs(time[running])
    lengths = runs.end - runs.start
    if len(lengths) < FEWEST_RUNS:
        return int(max(factor * lengths.max(initial=0), UNFAMILIAR_RUN))
    long = np.quantile(lengths, LONG_RUN, method="lower")
    return int(max(factor * long, long + LEAST_OVERRUN))


def stuck_episodes(time: Ints, running: Mask, limits: list[int | None]) -> list[Episode]:
    """From running[minute, appliance], and each appliance's longest normal run."""
    episodes = []
    for appliance, limit in enumerate(limits):
        runs = _runs(time[running[:, appliance]])
        for start, end in zip(runs.start.tolist(), runs.end.tolist(), strict=True):
            if limit is not None and end - start > limit:
                episodes.append(Episode("stuck_on", start, end, [appliance], (end - start) / limit))
    return episodes


def status_episodes(
    time: Ints, statuses: Mask, known: Mask, maps: list[StatusMap], map_of: Ints, shortest: int
) -> list[Episode]:
    """Stretches with at least `shortest` ms of unusual minutes, each judged by the map in map_of[minute]."""
    excess = np.zeros(len(time))
    for number, status_map in enumerate(maps):
        own = map_of == number
        excess[own] = status_map.scores(statuses[own], known[own]) / status_map.limit
    unusual = np.flatnonzero(excess > 1)
    episodes = []
    for minutes in np.split(unusual, np.searchsorted(time[unusual], _runs(time[unusual]).start[1:])):
        if len(minutes) * MINUTE >= max(shortest, 1):
            # The middle one by score is typical of the episode; the worst may be a passing kettle.
            typical = minutes[np.argsort(excess[minutes])[len(minutes) // 2]]
            appliances = maps[map_of[typical]].reasons(statuses[typical], known[typical])
            start, end = int(time[minutes[0]]), int(time[minutes[-1]]) + MINUTE
            episodes.append(Episode("unusual_status", start, end, appliances, float(excess[typical])))
    return episodes


def _runs(minutes: Ints) -> Periods:
    bridged = Periods.covering(minutes, minutes + MINUTE + BRIDGE)
    return Periods(bridged.start, bridged.end - BRIDGE)
