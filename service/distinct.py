"""A long column with few different values, so that a rule runs once for each value and not for each row."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from service.arrays import Ints, Result

Value = TypeVar("Value", covariant=True)
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Distinct(Generic[Value]):
    values: Sequence[Value]
    places: Ints  # [row]: its value's place in `values`

    @staticmethod
    def of(column: Iterable[Key]) -> "Distinct[Key]":
        rows = list(column)
        place_of = dict(zip(dict.fromkeys(rows), count()))
        return Distinct(list(place_of), np.fromiter(map(place_of.__getitem__, rows), np.int64, len(rows)))

    @staticmethod
    def by(keys: Iterable[Hashable], column: Sequence[Result]) -> "Distinct[Result]":
        """Of the rows that share a key, one stands for all."""
        distinct = Distinct.of(keys)
        examples = np.empty(len(distinct.values), np.int64)
        examples[distinct.places] = np.arange(len(column))
        return Distinct([column[row] for row in examples.tolist()], distinct.places)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: int) -> Value:
        return self.values[int(self.places[row])]

    def __iter__(self) -> Iterator[Value]:
        return map(self.values.__getitem__, self.places.tolist())

    def only(self, rows: Ints | slice) -> "Distinct[Value]":
        return Distinct(self.values, self.places[rows])

    def map(self, rule: Callable[[Value], Result]) -> "Distinct[Result]":
        return Distinct(list(map(rule, self.values)), self.places)

    def array(self, rule: Callable[[Value], Any], dtype: DTypeLike = np.int64) -> NDArray[Any]:
        """[row, ...]"""
        return np.array(list(map(rule, self.values)), dtype)[self.places]

    def groups(self) -> Iterator[tuple[Value, Ints]]:
        """Each value with its rows, in rising order."""
        rows, sizes = np.argsort(self.places, stable=True), np.bincount(self.places).tolist()
        end = 0
        for value, size in zip(self.values, sizes, strict=False):
            if size:
                yield value, rows[end : (end := end + size)]
