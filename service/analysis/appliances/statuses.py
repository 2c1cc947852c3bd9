"""A home's status: which of its appliances are switched on in one minute."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from service.analysis.appliances.power import Sampling, daily_standby
from service.analysis.arrays import MINUTE, Floats, Ints, Mask
from service.errors import InsufficientData

FEWEST_MINUTES = 47 * 60  # two days, also when the clocks go forward


@dataclass(frozen=True, slots=True)
class Plug:
    """One appliance's power, minute by minute."""

    name: str
    watts: Floats  # [minute], float32; NaN where it was not observed
    samples: int
    standby: float  # W

    @classmethod
    def sampled(cls, name: str, time: Ints, watts: Floats, edges: Ints, longest_gap: int) -> Self:
        """Mean power between minute edges (ms), so that plugs with different clocks and rates line up."""
        minutes = np.full(len(edges) - 1, np.nan, np.float32)
        if not len(time):
            return cls(name, minutes, 0, 0)
        sampling = Sampling.of(time, longest_gap)
        until = sampling.until(np.arange(len(time)))
        energy = np.append(0, np.cumsum(watts * (until - time)))
        latest = np.maximum(np.searchsorted(time, edges, "right") - 1, 0)
        so_far = energy[latest] + watts[latest] * np.clip(edges - time[latest], 0, (until - time)[latest])
        seen = sampling.observed.time_between(edges)
        np.divide(np.diff(so_far), seen, out=minutes, where=seen > 0, casting="same_kind")
        # Rounded, so that a plug that sits on a threshold does not flicker.
        return cls(name, minutes.round(3), len(time), float(np.median(daily_standby(time, watts)[1])))


@dataclass(frozen=True, slots=True)
class Home:
    names: list[str]  # [appliance]
    time: Ints  # [minute], ms: those in which any appliance was observed
    watts: Floats  # [minute, appliance]; NaN where that appliance was not observed
    samples: Ints  # [appliance]
    standby: Floats  # [appliance], W

    @classmethod
    def of(cls, plugs: Iterable[Plug], edges: Ints) -> Self:
        plugs = list(plugs)
        watts = np.empty((len(edges) - 1, len(plugs)), np.float32)
        for column, plug in enumerate(plugs):
            watts[:, column] = plug.watts
        seen = ~np.isnan(watts).all(axis=1)
        samples, standby = (
            np.array([plug.samples for plug in plugs]),
            np.array([plug.standby for plug in plugs]),
        )
        return cls([plug.name for plug in plugs], edges[:-1][seen], watts[seen], samples, standby)

    def synchronised(self, least_share: float) -> tuple[Self, list[str]]:
        """The minutes in which every appliance was observed, and the sparse appliances left out for that.

        Sparse are those with under this share of the mean sample count, and then the least observed, until
        this share of the minutes is complete.
        """
        known = ~np.isnan(self.watts)
        kept = known.any(axis=0) & (self.samples * len(self.names) >= least_share * self.samples.sum())
        missing = (~known[:, kept]).sum(axis=1)
        for appliance in np.flatnonzero(kept)[np.argsort(known.sum(axis=0)[kept])]:
            if (missing == 0).mean() >= least_share:
                break
            kept[appliance] = False
            missing -= ~known[:, appliance]
        complete = missing == 0
        if kept.sum() < 2 or complete.sum() < FEWEST_MINUTES:
            raise InsufficientData(
                f"This needs the power of two or more appliances over the same {FEWEST_MINUTES // 60} hours. "
                f"The window has {kept.sum()}, over {complete.sum() // 60 if kept.any() else 0} hours."
            )
        names = np.array(self.names, object)
        watts = self.watts[np.ix_(complete, kept)]
        home = type(self)(
            names[kept].tolist(), self.time[complete], watts, self.samples[kept], self.standby[kept]
        )
        return home, names[~kept].tolist()


def minute_edges(start: int, end: int) -> Ints:
    return np.arange(start // MINUTE, -(-end // MINUTE) + 1) * MINUTE


def distinct(statuses: Mask) -> tuple[Mask, Ints, Ints]:
    """The distinct rows of statuses[minute, appliance], which of them each minute has, and their counts."""
    packed = np.ascontiguousarray(np.packbits(statuses, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    # A status lasts for many minutes, so only the changes are sorted.
    changed = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    _, first, of_change = np.unique(keys[changed], return_index=True, return_inverse=True)
    which = of_change[np.cumsum(changed) - 1]
    return statuses[np.flatnonzero(changed)[first]], which, np.bincount(which)
