"""The channels of a batch of sites as arrays. A fleet has few wirings, and rules run once for each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import numpy as np

from service.arrays import Ints, ranges
from service.distinct import Distinct
from service.store.channels import Channel

# All that a channel is, but for whose it is.
_DESCRIPTION = attrgetter(*(field.name for field in fields(Channel) if field.name not in ("id", "site_id")))


@dataclass(frozen=True)
class ChannelRows:
    ids: Ints
    like: Distinct[Channel]  # for each, a channel that is described as it is, and may be another site's

    @staticmethod
    def of(channels: Sequence[Channel]) -> "ChannelRows":
        return ChannelRows(_ids(channels), Distinct.by(map(_DESCRIPTION, channels), channels))

    def only(self, rows: Ints) -> "ChannelRows":
        return ChannelRows(self.ids[rows], self.like.only(rows))


def _ids(channels: Iterable[Channel]) -> Ints:
    return np.fromiter(map(attrgetter("id"), channels), np.int64)


@dataclass(frozen=True)
class Wiring:
    """Arrays of [channel] go site after site."""

    examples: Distinct[Sequence[Channel]]  # [site]: the channels of some site that is wired as it is
    ids: Ints  # [channel]

    @classmethod
    def of(cls, by_site: Sequence[Sequence[Channel]]) -> Self:
        descriptions = map(tuple, map(partial(map, _DESCRIPTION), by_site))
        return cls(Distinct.by(descriptions, by_site), _ids(chain.from_iterable(by_site)))

    @cached_property
    def counts(self) -> Ints:
        """[site]"""
        return self.examples.array(len)

    @cached_property
    def firsts(self) -> Ints:
        """[site]: where its channels begin."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def site_of(self) -> Ints:
        """[channel]"""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def channels(self) -> ChannelRows:
        sizes = np.array(list(map(len, self.examples.values)), np.int64)
        places = ranges((np.cumsum(sizes) - sizes)[self.examples.places], self.counts)
        return ChannelRows(self.ids, Distinct(list(chain.from_iterable(self.examples.values)), places))

    def chosen(self, choose: Callable[[Sequence[Channel]], Sequence[Channel]]) -> "Wiring":
        """Some of each site's channels. `choose` may describe them otherwise, but keeps their ids."""
        examples, places = self.examples.map(choose), []
        for every, some in zip(self.examples.values, examples.values, strict=True):
            place_of = {channel.id: place for place, channel in enumerate(every)}
            places += [place_of[channel.id] for channel in some]
        unnamed = Wiring(examples, self.ids)
        within_site = np.array(places, np.int64)[unnamed.channels.like.places]
        return Wiring(examples, self.ids[self.firsts[unnamed.site_of] + within_site])

    def part(self, sites: slice) -> tuple["Wiring", Ints]:
        """Of some neighbouring sites, with the rows of their channels."""
        rows = np.arange(*np.searchsorted(self.site_of, [sites.start, sites.stop]))
        return Wiring(self.examples.only(sites), self.ids[rows]), rows

    def per_site(self, combine: np.ufunc, values: Any, none: int = 0) -> Ints:
        """[site], such as the `np.maximum` of its values[channel] and `none`."""
        combined = np.full(len(self.counts), none, np.int64)
        combine.at(combined, self.site_of, values)
        return combined

    def side_by_side(self, values: Ints) -> Ints:
        """values[channel] as [site, channel of the site], padded with 0."""
        present = np.arange(self.counts.max(initial=0)) < self.counts[:, None]
        table = np.zeros(present.shape, values.dtype)
        table[present] = values
        return table
