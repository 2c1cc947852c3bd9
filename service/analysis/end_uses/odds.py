"""From evidence to the probability that a home has an end use.

Evidence says how much likelier the readings are with the end use than without. The share of homes that have
it turns that ratio into a probability. `benchmarks/end_uses_odds.py` fits the weights.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from service.arrays import Floats

WEIGHTS_FILE = Path(__file__).with_name("odds_weights.json")
USUAL_SHARE = 0.2  # of homes, for each end use
WIDEST_LOG_ODDS = 4.6  # 1% to 99%: the homes that it was checked on support no more certainty

Evidence = dict[str, Floats]  # by name, [site]


@cache
def fitted_odds() -> dict[str, dict[str, float]]:
    """By end use, the weight of each piece of evidence, and a `constant`."""
    return json.loads(WEIGHTS_FILE.read_text())


def log_ratio(end_use: str, evidence: Evidence) -> Floats:
    weights = fitted_odds()[end_use]
    return weights["constant"] + np.sum([weights[name] * value for name, value in evidence.items()], axis=0)


def probability_of(log_ratio: Floats, share: float) -> Floats:
    return expit(np.clip(log_ratio + logit(share), -WIDEST_LOG_ODDS, WIDEST_LOG_ODDS))
