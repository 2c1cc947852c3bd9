"""A home's next day: the median, mean and 10-90% band of each slot.

Each is a blend of simple profiles of the home's own past, such as yesterday, the week's median or the last
like days. One network for the fleet learns which to trust when, so a new home needs no training, and an odd
one is never forecast far from what it has done.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.analysis.arrays import Floats, Ints, Mask
from service.analysis.households.history import History, Profiles, hours_ago, smooth
from service.analysis.households.network import BATCH, Network

NETWORK_DAYS = 7  # with a shorter history, the simple profile answers
LATEST_HOURS = 7 * 24  # and also with readings later than this
PIECE = 6_000  # slots forecast at a time, so that their arrays stay in the processor's cache
EPOCHS, STEPS = 6, (300, 3_000)
LARGEST_TARGET = 30  # times the home's mean: a return to an empty house teaches nothing

# In the order of Forecast's fields.
LEVELS = np.array([[0.1], [0.5], [0.9]], np.float32)
IMPORTANCE = np.array([[1], [2], [1], [0.3]], np.float32)
# How far beyond its blend an output may go. The mean stays a blend, or it would learn a season's trend.
FREEDOM = np.array([[1], [0.3], [1], [0]], np.float32)
BLEND_GAIN = 3  # lets blends learn as quickly as the rest


class Forecast(NamedTuple):
    """kWh[case, slot]"""

    p10: Floats
    median: Floats
    p90: Floats
    mean: Floats


class Evidence(NamedTuple):
    """All that a forecast is made from, as multiples of the home's mean. A row is one slot of one case."""

    inputs: Floats  # [input, row]
    candidates: Floats  # [candidate, row]: the profiles to blend
    spread: Floats  # [row]: the unit in which an output leaves its blend
    simple: Floats  # [output, row]: the simple profile

    @classmethod
    def of(cls, profiles: Profiles) -> "Evidence":
        history, slots = profiles.history, profiles.count.shape[1]
        month = profiles.quantiles(28, (0.1, 0.5, 0.9, 0.25, 0.75))
        fortnight = profiles.quantiles(14, (0.5, 0.2, 0.8))
        week = profiles.quantiles(7, (0.5, 0.125, 0.25, 0.75, 0.875))
        means = profiles.weighted_means(profiles.past)
        weather = profiles.weather_effects(means[2])
        last = profiles.latest[..., :7].transpose(2, 0, 1)
        last = np.where(np.isnan(last), week[0], last)  # [day, case, slot]
        middle = np.sort(last[:3], axis=0)[1:2]
        # The usual forms of the day, at the level of the last 24 hours.
        forms = np.stack([week[0], means[1], means[4]])
        now, then = (np.abs(days).mean(axis=2, keepdims=True) + 0.01 for days in (last[:1], means[[1, 1, 4]]))
        own = np.concatenate([month, fortnight, week, last[[0, 1, 2, 6]], middle, means, forms * now / then])
        floor = own.min(axis=0).clip(max=0)
        candidates = np.concatenate([own, np.maximum(means[[1, 3, 4]] + weather[[1, 3, 4]], floor)])

        change = np.abs(last[1:] - last[:-1]).mean(axis=(0, 2))[:, None]
        age = hours_ago(slots)[profiles.known.argmax(axis=2), np.arange(slots)]
        freshest = age.min(axis=1, keepdims=True)
        beside = np.stack([last[0], means[1], means[4], fortnight[0]])
        loads = [candidates, np.roll(beside, 1, axis=2), np.roll(beside, -1, axis=2), smooth(last[:1])]
        levels = [*last[:3].mean(axis=2), *means[:6].mean(axis=2), last[0].min(axis=1), last[0].std(axis=1)]
        levels += [fortnight[0].mean(axis=1), fortnight[0].std(axis=1), change[:, 0]]
        strays = [last - fortnight[0], last[:1] - fortnight[0], last[2:] - last[:-2], means[5:6] - means[2]]
        levels += [np.abs(stray).mean(axis=(0, 2)) for stray in strays]
        for half_life in (0.5, 3):  # the last hours, and what is usual in them
            weights = np.exp2((freshest - age) / half_life)
            levels += [*(beside[:2] * weights).sum(axis=2) / weights.sum(axis=1)]

        angle = np.arange(slots) * 2 * np.pi / slots
        warmth = profiles.temperature
        context = [
            *np.sqrt(np.abs(levels))[..., None],
            *(np.sin(angle), np.cos(angle), angle),
            *(history.day_off[:, :1], history.day_off[:, 1:2]),
            *(np.log1p(freshest / 6), age // 24, profiles.count.clip(max=14)),
            *(weather[1], weather[4], weather[1].mean(axis=1, keepdims=True)),
            warmth[:, 0] - warmth[:, 1:4].mean(axis=1),
        ]
        rooted = np.concatenate(loads)
        inputs = np.empty((len(rooted) + len(context), *age.shape), np.float32)
        np.copysign(np.sqrt(np.abs(rooted)), rooted, out=inputs[: len(rooted)])
        for row, values in enumerate(context, start=len(rooted)):
            inputs[row] = values

        spread = (month[2] - month[0] + change) / 2
        # A few days cannot show their own tenth and ninetieth percentiles.
        margin = np.square((8 - profiles.count).clip(0)) / 48 * spread
        median = (week[0] + fortnight[0]) / 2
        simple = [
            np.maximum(month[0] - margin, floor).clip(max=median),
            median,
            (month[2] + margin).clip(median),
            means[1],
        ]
        return cls(
            inputs.reshape(len(inputs), -1),
            candidates.reshape(len(candidates), -1),
            spread.ravel(),
            np.stack(simple, dtype=np.float32).reshape(4, -1),
        )


def blend(outputs: Floats, candidates: Floats, spread: Floats) -> tuple[Floats, Floats, Floats]:
    """The outputs as forecasts[output, row], with their blends and weights[output, candidate, row]."""
    outputs = outputs.reshape(len(FREEDOM), -1, len(spread))
    weights = np.exp(outputs[:, 1:].clip(-30, 30))
    weights /= weights.sum(axis=1, keepdims=True)
    blends = np.einsum("ocr,cr->or", weights, candidates)
    return blends + FREEDOM * spread * outputs[:, 0], blends, weights


@dataclass(frozen=True)
class Forecaster:
    network: Network | None = None  # without one, the simple profile answers
    widening: float = 1  # of the band, around the median

    def learned(self, history: History) -> Mask:
        """[case]: the network answers, and not the simple profile."""
        return (
            (history.days >= NETWORK_DAYS) & (history.hours_late <= LATEST_HOURS) & (self.network is not None)
        )

    def forecast(self, history: History) -> Forecast:
        """For cases with at least one reading in every slot."""
        cases, _, slots = history.kwh.shape
        kwh = np.empty((4, cases, slots), np.float32)
        for piece in pieces(history):
            part = history.only(piece)
            profiles = Profiles(part)
            evidence = Evidence.of(profiles)
            found = evidence.simple
            if self.network:
                outputs = self.network.activations(evidence.inputs)[-1]
                blended = blend(outputs, evidence.candidates, evidence.spread)[0]
                found = np.where(self.learned(part).repeat(slots), blended, found)
            kwh[:, piece] = found.reshape(4, -1, slots) * profiles.scale
        low, median, high, mean = kwh
        low, high = (
            median + self.widening * reach for reach in ((low - median).clip(max=0), (high - median).clip(0))
        )
        floor = np.where((history.kwh < 0).any(axis=(1, 2)), -np.inf, 0).astype(np.float32)[:, None]
        return Forecast(*(np.maximum(values, floor) for values in (low, median, high, mean)))


def pieces(history: History) -> list[slice]:
    cases, _, slots = history.kwh.shape
    return [slice(first, first + PIECE // slots) for first in range(0, cases, PIECE // slots)]


def train_network(history: History, actual: Floats, seed: int) -> Network:
    """Learn from actual[case, slot] kWh: pinball loss for quantiles, squared error for the mean."""
    table: Floats | None = None  # [row, column]: target, spread, candidates and inputs
    slots = actual.shape[1]
    for piece in pieces(history):
        profiles = Profiles(history.only(piece))
        evidence = Evidence.of(profiles)
        target = (actual[piece] / profiles.scale).ravel().clip(-LARGEST_TARGET, LARGEST_TARGET)
        columns = np.vstack([target, evidence.spread, evidence.candidates, evidence.inputs])
        table = np.empty((actual.size, len(columns)), np.float32) if table is None else table
        table[piece.start * slots : piece.stop * slots] = columns.T
    assert table is not None
    known, inputs = np.split(table, [2 + len(evidence.candidates)], axis=1)

    def gradient(rows: Ints, outputs: Floats) -> Floats:
        batch = np.ascontiguousarray(known[rows].T)
        target, spread, candidates = batch[0], batch[1], batch[2:]
        found, blends, weights = blend(outputs, candidates, spread)
        slope = found - target
        slope[:3] = (slope[:3] > 0) - LEVELS
        by_weight = BLEND_GAIN * weights * (candidates - blends[:, None])
        by_output = np.concatenate([(FREEDOM * spread)[:, None], by_weight], axis=1)
        return (by_output * (IMPORTANCE * slope)[:, None]).reshape(outputs.shape)

    # It starts near the month's own quantiles, which are the first three candidates.
    start = np.zeros((4, 1 + len(evidence.candidates)))
    start[[0, 1, 2], [1, 2, 3]] = 3
    network = Network.untrained(inputs, start.ravel(), seed)
    network.learn(inputs, gradient, int(np.clip(EPOCHS * len(table) // BATCH, *STEPS)), seed)
    return network
