"""Whether a home charges an electric car, at what power, when and how much.

A small network scores each charging power against "no car". Its weights were fitted on real homes to which
real charging sessions were added; `benchmarks/end_uses_fit.py` makes them.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from service.analysis.end_uses.charging_features import charging_features
from service.analysis.end_uses.charging_sessions import POWERS, Sessions
from service.analysis.end_uses.odds import USUAL_SHARE, probability_of
from service.arrays import Floats, ranges

WEIGHTS_FILE = Path(__file__).with_name("charging_weights.json")
FEWEST_DAYS_FOR_CAR = 21
LEAST_BURST_KW, LEAST_BURST_SHARE = 2.5, 0.4  # above the usual load, and of the power


class Weights(NamedTuple):
    features: NDArray[np.str_]  # the names of `charging_features`
    hidden: Floats  # [feature + 1, unit]
    output: Floats  # [unit + 1]
    calibration: Floats  # the slope and intercept of the log odds, at the USUAL_SHARE

    def scores(self, features: Floats) -> Floats:
        """The log odds[..., power] of a car with that power against none, from [..., power, feature]."""
        return np.tanh(features @ self.hidden[:-1] + self.hidden[-1]) @ self.output[:-1] + self.output[-1]


@cache
def fitted_weights() -> Weights:
    return Weights(**{name: np.array(part) for name, part in json.loads(WEIGHTS_FILE.read_text()).items()})


@dataclass(frozen=True)
class Steps:
    """One home's load, with its possible sessions at every power."""

    kw: Floats  # [day, slot], 24 or 48 slots. Days that do not count are NaN
    always_on: float

    @cached_property
    def sessions(self) -> Sessions:
        return Sessions.of(self.kw, self.always_on)

    @cached_property
    def named_features(self) -> dict[str, Floats]:
        return charging_features(self.kw, self.always_on, self.sessions)

    @cached_property
    def features(self) -> Floats:
        """[power, feature]"""
        return np.column_stack(list(self.named_features.values()))

    def charging_kw(self, power: int) -> Floats:
        """The kW[day, slot] of a power's sessions.

        Bursts count too: sessions that fill no whole slot, or whose edges other loads have blurred.
        """
        sessions, charger_kw = self.sessions.at(power), POWERS[power]
        share = np.zeros(self.kw.size)
        share[sessions.first - 1], share[sessions.end] = sessions.lead, sessions.tail
        share[ranges(sessions.first, sessions.end - sessions.first)] = 1
        in_sessions = charger_kw * share.reshape(self.kw.shape)
        above_usual = self.kw - np.median(self.kw[~np.isnan(self.kw[:, 0])], axis=0)
        is_burst = (in_sessions == 0) & (above_usual > max(LEAST_BURST_KW, LEAST_BURST_SHARE * charger_kw))
        return np.where(is_burst, above_usual.clip(max=charger_kw), in_sessions)


class Charging(NamedTuple):
    """All but the probability describe the likeliest car, whether or not there is one."""

    probability: float
    power_kw: float
    sessions: int
    kwh: Floats  # [day, hour]


def find_charging(kw: Floats, always_on: float, share_with_car: float = USUAL_SHARE) -> Charging:
    """From one home's kW[day, slot] with 24 or 48 slots, where days that do not count are NaN."""
    weights, steps = fitted_weights(), Steps(kw, always_on)
    scores = weights.scores(steps.features)
    log_odds = np.polyval(weights.calibration, np.logaddexp.reduce(scores))
    power = int(scores.argmax())
    return Charging(
        probability=float(probability_of(log_odds - logit(USUAL_SHARE), share_with_car)),
        power_kw=POWERS[power],
        sessions=int((steps.sessions.power == power).sum()),
        kwh=steps.charging_kw(power).reshape(len(kw), 24, -1).mean(axis=2),
    )
