"""How many clusters? Indices that judge a clustering, and their vote."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.analysis.arrays import Floats, Ints
from service.analysis.clustering.kmeans import Clustering, squared_distances

SILHOUETTE_POINTS = 1_500  # the silhouette compares all pairs, so larger sets are sampled
TINY = 1e-30


def elbow(counts: Sequence[int] | Ints, scores: Sequence[float] | Floats) -> int:
    """The count after which falling `scores` gain little. Without a knee, the sharpest bend."""
    from kneed import KneeLocator

    if len(counts) < 3 or np.ptp(scores) == 0:
        return int(counts[int(np.argmin(scores))])
    with np.errstate(all="ignore"):
        knee = KneeLocator(counts, scores, curve="convex", direction="decreasing").knee
    return _sharpest_bend(np.asarray(counts), np.asarray(scores)) if knee is None else int(knee)


def _sharpest_bend(counts: Ints, scores: Floats) -> int:
    """The count whose score lies furthest below the line from the first score to the last."""
    line = np.interp(counts, counts[[0, -1]], scores[[0, -1]])
    return int(counts[np.argmax((line - scores).round(12))])


def calinski_harabasz(points: Floats, clustering: Clustering) -> float:
    """Variance between clusters over variance within them. Higher is better."""
    clusters = len(clustering.centres)
    sizes = np.bincount(clustering.labels, minlength=clusters)
    offsets = clustering.centres - sizes @ clustering.centres / len(points)
    between = sizes @ np.square(offsets).sum(axis=1) / max(clusters - 1, 1)
    return float(between * (len(points) - clusters) / max(clustering.inertia, TINY))


def davies_bouldin(points: Floats, clustering: Clustering) -> float:
    """How far each cluster overlaps its worst neighbour, on average. Lower is better."""
    centres, labels = clustering.centres, clustering.labels
    offsets = points - centres.astype(points.dtype if points.dtype.kind == "f" else float)[labels]
    reach = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    radius = np.bincount(labels, reach, len(centres)) / np.bincount(labels, minlength=len(centres)).clip(1)
    apart = np.sqrt(squared_distances(centres, centres)).clip(TINY)
    np.fill_diagonal(apart, np.inf)
    return float(((radius[:, None] + radius) / apart).max(axis=1).mean())


def silhouettes(points: Floats, clusterings: Sequence[Clustering]) -> Floats:
    """[clustering]: how much nearer points lie to their own cluster than to the next, from -1 to 1."""
    rows = np.arange(len(points))
    if len(rows) > SILHOUETTE_POINTS:
        rows = np.random.default_rng(0).choice(rows, SILHOUETTE_POINTS, replace=False)
    sample, each = points[rows].astype(np.float32), np.arange(len(rows))
    apart = np.sqrt(squared_distances(sample, sample))
    np.fill_diagonal(apart, 0)

    # The clusters of all clusterings are stacked, so that one product sums every point's distances to each.
    firsts = np.cumsum([0, *(len(clustering.centres) for clustering in clusterings)])
    own = np.stack([clustering.labels[rows] for clustering in clusterings]) + firsts[:-1, None]
    members = np.zeros((firsts[-1], len(rows)), np.float32)
    members[own, each] = 1
    sizes, sums = members.sum(axis=1), members @ apart
    within = sums[own, each] / (sizes[own] - 1).clip(1)
    means = sums / sizes.clip(1)[:, None]
    means[own, each] = means[sizes == 0] = np.inf
    beside = np.stack([block.min(axis=0) for block in np.split(means, firsts[1:-1])])
    beside = np.where(np.isfinite(beside) & (sizes[own] > 1), beside, within)
    return ((beside - within) / np.maximum(beside, within).clip(TINY)).mean(axis=1, dtype=float)


def silhouette(points: Floats, clustering: Clustering) -> float:
    return float(silhouettes(points, [clustering])[0])


@dataclass(frozen=True, slots=True)
class Vote:
    """Plain data, but for `chosen`. The lists run along `counts`."""

    chosen: Clustering
    counts: list[int]
    scores: dict[str, list[float]]  # inertia, calinski_harabasz, davies_bouldin, silhouette
    votes: dict[str, int]  # the count that each index prefers


def vote(points: Floats, clusterings: Sequence[Clustering]) -> Vote:
    """Choose from an unweighted sweep: the count that most indices prefer, or else their lower median."""
    by_count = {len(clustering.centres): clustering for clustering in clusterings}
    counts = np.array(sorted(by_count))
    distinct = [by_count[count] for count in counts]
    scores = {
        "inertia": np.array([clustering.inertia for clustering in distinct]),
        "calinski_harabasz": np.array([calinski_harabasz(points, clustering) for clustering in distinct]),
        "davies_bouldin": np.array([davies_bouldin(points, clustering) for clustering in distinct]),
        "silhouette": silhouettes(points, distinct),
    }
    votes = {
        "elbow": _sharpest_bend(counts, scores["inertia"]),
        "calinski_harabasz": int(counts[scores["calinski_harabasz"].argmax()]),
        "davies_bouldin": int(counts[np.where(counts > 1, scores["davies_bouldin"], np.inf).argmin()]),
        "silhouette": int(counts[scores["silhouette"].argmax()]),
    }
    cast = sorted(votes.values())
    winner = max(cast, key=lambda count: (cast.count(count), count == cast[1]))
    return Vote(by_count[winner], counts.tolist(), {name: s.tolist() for name, s in scores.items()}, votes)
