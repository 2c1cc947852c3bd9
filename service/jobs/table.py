"""From a job's name to its function."""

from collections.abc import Callable

from service.jobs import folding, refreshing, training
from service.jobs.work import Done, FanOut, Work

JOBS: dict[str, Callable[[Work], Done | FanOut]] = {
    "train": training.train,
    "train-each": training.train_each,
    "summarise": training.summarise,
    "refresh": refreshing.refresh,
    "refresh-sites": refreshing.refresh_sites,
    "fold": folding.fold,
}
