"""How strange a home's status is, read off a self-organising map of the statuses that it has had."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import logsumexp

from service.analysis.appliances.statuses import distinct
from service.analysis.arrays import Floats, Ints, Mask
from service.analysis.clustering.som import CHUNK, Sheet, best_neurons, distance_map, train_map
from service.analysis.evaluation import blocked_folds

Score = Literal["surprise", "spacing"]

# Each neuron is blended with the home's mean, so a slip of a busy appliance surprises less than a rare one's.
BLEND = 0.05
FOLDS = 4
ODD_DAYS = 0.05  # the strangest days of the history may be faults themselves, and do not set the limit
HABIT_DAYS = 5  # a status seen on this many days is usual, however briefly it lasts
MOST_STATUSES = 20_000
MOST_REASONS = 5


@dataclass(frozen=True, slots=True)
class StatusMap:
    neurons: Floats  # [neuron, appliance]: from 0 (off) to 1 (on)
    minutes: Floats  # [neuron]: those that it won in training
    spacing: Floats  # [neuron]: the distance map
    score: Score
    limit: float = np.inf  # a higher score is unusual

    @classmethod
    def fit(cls, statuses: Mask, sheet: Sheet, score: Score, seed: int) -> Self:
        rows, _, counts = distinct(statuses)
        commonest = np.argsort(-counts, kind="stable")[:MOST_STATUSES]
        points, weights = rows[commonest].astype(np.float32), counts[commonest].astype(np.float64)
        neurons = train_map(points, weights, sheet, seed=seed)
        minutes = np.bincount(best_neurons(points, neurons)[0], weights, len(neurons)).astype(np.float64)
        return cls(neurons, minutes, distance_map(neurons, sheet), score)

    @classmethod
    def calibrated(
        cls, statuses: Mask, day: Ints, sheet: Sheet, score: Score, unusual_share: float, seed: int
    ) -> Self:
        """A map whose limit is passed by about this share of the minutes of days that it has not seen."""
        day = np.unique(day, return_inverse=True)[1]
        unseen = np.zeros(len(statuses))
        for train, test in blocked_folds(day, FOLDS):
            unseen[test] = cls.fit(statuses[train], sheet, score, seed).scores(statuses[test])
        over = np.bincount(day, unseen >= np.quantile(unseen, 1 - unusual_share))
        odd_days = np.argsort(-over)[: int(ODD_DAYS * len(over))]
        limit = np.quantile(unseen[~np.isin(day, odd_days)], 1 - unusual_share)

        fitted = cls.fit(statuses, sheet, score, seed)
        rows, which, _ = distinct(statuses)
        days_seen = np.bincount(np.unique(which * len(over) + day) // len(over))
        habits = fitted.scores(rows[days_seen >= min(HABIT_DAYS, len(over))])
        return replace(fitted, limit=float(habits.max(initial=limit)) + 1e-3)

    def scores(self, statuses: Mask, known: Mask | None = None) -> Floats:
        """[status] for statuses[status, appliance]. Appliances that are not `known` add no surprise."""
        known = np.ones_like(statuses) if known is None else known
        rows, which, _ = distinct(np.hstack([statuses & known, ~statuses & known]))
        if self.score == "spacing":
            return self.spacing[
                best_neurons(rows[:, : statuses.shape[1]].astype(np.float32), self.neurons)[0]
            ][which]

        # The map as a mixture: a neuron that won minutes gives each appliance a chance of being on.
        neurons, minutes = self.neurons[self.minutes > 0], self.minutes[self.minutes > 0]
        mean = (minutes @ neurons + 0.5) / (minutes.sum() + 1)
        chance = (1 - BLEND) * neurons.clip(0, 1) + BLEND * mean
        log_chance = np.log(np.hstack([chance, 1 - chance])).T
        # The root, since a status that lasted all night happened once, and not 500 times.
        log_share = np.log(np.sqrt(minutes) / np.sqrt(minutes).sum())
        surprise = np.empty(len(rows))
        for first in range(0, len(rows), CHUNK):
            surprise[first : first + CHUNK] = -logsumexp(
                rows[first : first + CHUNK] @ log_chance + log_share, axis=1
            )
        return surprise[which]

    def reasons(self, status: Mask, known: Mask | None = None) -> list[int]:
        """The few appliances that, switched the other way, make status[appliance] usual. Strongest first."""
        known = np.ones_like(status) if known is None else known
        flips = np.eye(len(status), dtype=bool)
        found: list[int] = []
        while len(found) < MOST_REASONS:
            tried = np.vstack([status, status ^ flips])
            scores = self.scores(tried, np.broadcast_to(known, tried.shape))
            best = int(scores.argmin())
            if scores[0] <= self.limit or best == 0:
                break
            found.append(best - 1)
            status = tried[best]
        return found
