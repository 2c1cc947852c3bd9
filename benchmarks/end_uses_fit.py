"""Fit the weights that find electric cars, on the homes and chargers that are not held out.

python -m benchmarks.end_uses_fit rewrites service/analysis/end_uses/charging_weights.json.
"""

import json
import zlib

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from benchmarks.end_uses_data import Home, car_kw, chargers, homes_of, is_held_out
from service.analysis.end_uses.always_on import always_on_kw
from service.analysis.end_uses.charging import (
    FEWEST_DAYS_FOR_CAR,
    WEIGHTS_FILE,
    Steps,
    Weights,
)
from service.analysis.end_uses.charging_sessions import POWERS
from service.analysis.end_uses.odds import USUAL_SHARE

PERIODS = {"london": 24, "hue": 40, "fontana": 30, "swiss": 5}  # drawn from each home
LEAST_KWH_A_YEAR = 150
UNITS, DECAY, ITERATIONS, FOLDS = 8, 1e-3, 120, 3


def periods(random):
    """Stretches of homes, of all lengths, sizes and both resolutions."""
    for fleet, count in PERIODS.items():
        for home in homes_of(fleet, "import" if fleet == "fontana" else "mains"):
            for number in range(0 if is_held_out(home.name) else count):
                days = random.choice([24, 49, 49, 90, 180, 365, 365])
                whole = lengthened(home, random) if days > len(home.kw) == 49 else home
                first = random.integers(max(len(whole.kw) - days, 0) + 1)
                part = whole.part(first, days, min(home.kw.shape[1], 24 if number % 2 else 48))
                if part.usable.sum() >= FEWEST_DAYS_FOR_CAR:
                    yield part._replace(kw=part.kw * random.lognormal(0, 0.25))


def lengthened(home, random):
    """A year from seven weeks of winter. In half of such years, the summer is that of a London home."""
    kw = np.resize(home.kw, (365, 96))
    if random.random() < 0.5:
        others = [other for other in homes_of("london") if not is_held_out(other.name)]
        summer = np.resize(others[random.integers(len(others))].kw, (365, 48))[100:280]
        kw[100:280] = summer.repeat(2, axis=1)
    return Home(home.name, home.dates[0] + np.arange(365), kw)


def some_car(home, random):
    """Its power and its kW[day, slot]. Some charge on a timer, and some slow down when nearly full."""
    powers = 2.3, 3.6, 3.6, 3.6, 7.2, 7.2, 11, 11, random.uniform(2.5, 12), random.uniform(9, 22)
    power, known = random.choice(powers) * random.uniform(0.92, 1.04), chargers(held_out=False)
    timer = random.choice([21, 22, 23, 0, 0.5, 1, 2]) if random.random() < 0.25 else None
    charger = known[random.integers(len(known))]
    kw = car_kw(home, charger, power, random, timer=timer, tapers=random.random() < 0.4)
    return power, kw * random.normal(1, 0.015, (len(kw), 1))


def examples(random):
    """Each period without a car and with one: the home's name, the power or 0, and the features."""
    for home in periods(random):
        for power, car in ((0, np.zeros(home.kw.shape)), some_car(home, random)):
            if not power or car[home.usable].mean() * 8760 >= LEAST_KWH_A_YEAR:
                kw = (home.kw + car).astype(np.float32)
                (always_on,) = always_on_kw(kw[None] * 24 / kw.shape[1], home.usable[None])
                yield home.name, power, Steps(kw, always_on).named_features


def fit_network(features, powers, seed):
    """A softmax over "no car" and each power. `features` is [example, power, feature + 1], standardised."""
    wanted = np.abs(np.log(POWERS / powers.clip(0.1)[:, None])) < 0.07
    rows, has_car = features.reshape(-1, features.shape[2]), powers > 0

    def unpacked(flat):
        return flat[: -UNITS - 1].reshape(-1, UNITS), flat[-UNITS - 1 :]

    def loss(flat):
        hidden, output = unpacked(flat.astype(np.float32))
        units = np.tanh(rows @ hidden)
        scores = (units @ output[:-1] + output[-1]).reshape(wanted.shape).astype(float)
        every = np.logaddexp(0, logsumexp(scores, axis=1))
        right = np.zeros(len(powers))
        right[has_car] = logsumexp(scores[has_car], b=wanted[has_car], axis=1)
        slope = np.exp(scores - every[:, None]) - np.exp(np.where(wanted, scores - right[:, None], -np.inf))
        slope = (slope.ravel() / len(powers)).astype(np.float32)
        of_hidden = rows.T @ (slope[:, None] * (1 - units**2)) * output[:-1]
        gradient = np.r_[of_hidden.ravel(), slope @ units, slope.sum()]
        return (every - right).mean() + DECAY * flat @ flat / 2, gradient + DECAY * flat

    start = np.random.default_rng(seed).normal(0, 0.2, (features.shape[2] + 1) * UNITS + 1)
    return unpacked(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x)


def fit(names, powers, features, feature_names):
    """Each network leaves out a fold of the homes, which calibrates it. Their mean is one wider network."""
    mean, spread = features.mean(axis=(0, 1)), features.std(axis=(0, 1))
    standard = np.pad((features - mean) / spread, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    folds = np.array([zlib.crc32(name.encode()) // 16 % FOLDS for name in names])
    networks, unseen = [], np.zeros(len(names))
    for fold in range(FOLDS):
        hidden, output = fit_network(standard[folds != fold].astype(np.float32), powers[folds != fold], fold)
        hidden = np.vstack([hidden[:-1] / spread[:, None], hidden[-1] - (mean / spread) @ hidden[:-1]])
        networks.append(network := Weights(feature_names, hidden, output, None))
        unseen[folds == fold] = logsumexp(network.scores(features[folds == fold]), axis=1)
    has_car = powers > 0
    prior = np.where(has_car, USUAL_SHARE / has_car.mean(), (1 - USUAL_SHARE) / (~has_car).mean())
    platt = LogisticRegression().fit(unseen[:, None], has_car, sample_weight=prior)
    outputs = np.array([network.output for network in networks]) / FOLDS
    return Weights(
        np.array(feature_names),
        np.hstack([network.hidden for network in networks]).round(5),
        np.r_[outputs[:, :-1].ravel(), outputs[:, -1].sum()].round(5),
        np.r_[platt.coef_[0], platt.intercept_].round(5),
    )


def main():
    names, powers, described = zip(*examples(np.random.default_rng(0)), strict=True)
    features = np.array([np.column_stack(list(named.values())) for named in described])
    weights = fit(names, np.array(powers), features, list(described[0]))
    parts = (f'"{name}": {json.dumps(part.tolist())}' for name, part in weights._asdict().items())
    WEIGHTS_FILE.write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    main()
