"""Which of a site's channels make up a quantity, and how they combine."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np

from service.analysis.readings import LEVEL_UNITS, Role
from service.analysis.resampling import Binned, in_turn, outside, rows_onto, sum_channels, sum_meters
from service.analysis.streams import Streams
from service.arrays import Floats, Ints, Mask
from service.clock.units import DAY, MINUTE
from service.distinct import Distinct
from service.readings.wiring import Wiring
from service.store.channels import Channel

# As metered; else import + generation - export where generation is metered; else import.
CONSUMPTION = "consumption"
NET = "net"  # import - export, or else consumption - generation
GRID_ROLES = (Role.IMPORT, Role.EXPORT, Role.GENERATION, Role.CONSUMPTION)
SUMS = (NET, *GRID_ROLES)
# Less export than this share of import is a meter's noise or a small fault, not a solar roof.
EXPORTING_SHARE = 0.01
FINEST_NETTING = 5 * MINUTE  # of consumption against generation

# One channel alone; one of the SUMS, whose members follow from their roles; or a name such as `equipment`,
# whose members are the channel of that name and those that are `part_of` it.
Quantity = Channel | str
_WIRING = attrgetter("role", "signed", "unit", "share")
_WIRING_WITH_PARTS = attrgetter("role", "signed", "unit", "share", "name", "part_of", "resolution")


@dataclass(frozen=True)
class Summed:
    """A quantity of some sites, between given edges."""

    binned: Binned  # [site, interval]
    basis: str
    is_level: bool = False
    exported: Floats | None = None  # kWh[site, interval], where the basis is import or net and they export
    meters: Sequence["Meter"] = ()  # that were summed, where the basis is net

    @property
    def lacks_generation(self) -> Mask | bool:
        """[site]: it stands for consumption, but the site exports and its generation is not metered."""
        if self.exported is None or self.basis != Role.IMPORT:
            return False
        return self.exported.sum(axis=1) > EXPORTING_SHARE * self.binned.amount.sum(axis=1)


@dataclass(frozen=True, eq=False)
class Meter:
    """The corresponding channel of each of some sites that are wired alike."""

    channel: Channel  # of one of them
    used: Streams  # [site]
    since: Ints  # [site]: the start of its first reading ever
    is_sending: bool
    has_negatives: bool
    is_mostly_negative: bool

    def onto(self, edges: Ints, used: Streams, sign: int = 0, share: float = 1) -> Binned:
        binned = rows_onto(edges, used, level=self.channel.unit in LEVEL_UNITS, sign=sign)
        return replace(binned if share == 1 else binned.scaled(share), since=self.since[:, None])


def wired_alike(
    wiring: Wiring, used: Streams, since: Ints, *apart: Ints | Mask
) -> Iterator[tuple[Ints, list[Meter]]]:
    """Groups of sites whose channels add up in one way, as their positions and their meters.

    `used` and `since` have a row for each channel. Sites that differ in any of apart[site] stay apart.
    """
    traits = np.column_stack([used.sizes > 0, used.extremes.least < 0, used.extremes.total < 0])
    ways = Distinct.of(map(_way_of_adding, wiring.examples.values)).places[wiring.examples.places]
    keys = np.column_stack([ways, *apart, wiring.side_by_side(traits @ [1, 2, 4])])
    for _, sites in Distinct.of(map(tuple, keys.tolist())).groups():
        meters = []
        for number, channel in enumerate(wiring.examples[sites[0]]):
            rows = wiring.firsts[sites] + number
            meters.append(Meter(channel, used.only(rows), since[rows], *traits[rows[0]].tolist()))
        yield sites, meters


def _way_of_adding(channels: Sequence[Channel]) -> Hashable:
    has_parts = any(channel.part_of for channel in channels)
    return tuple(map(_WIRING_WITH_PARTS if has_parts else _WIRING, channels))


def default_part_of(name: str, role: str) -> str | None:
    """A numbered sub-meter such as `equipment_2` is a part of `equipment`. No other name implies a sum."""
    separator = r"[\W_]*" if role == Role.CIRCUIT else r"[\W_]+"
    numbered = re.fullmatch(rf"(.*[^\W\d_]){separator}\d+", name)
    return numbered[1].lower() if numbered and role not in GRID_ROLES else None


def quantity_named(channels: Sequence[Channel], name: str) -> Quantity:
    """What a caller's `channel` means at a site: the channel of that name, or else a sum."""
    for channel in channels:
        if channel.name.lower() == name.lower():
            return channel
    return name.lower()


def members(channels: Sequence[Channel], quantity: Quantity) -> list[Channel]:
    """Those of a site's channels that make up a quantity."""
    if isinstance(quantity, Channel):
        return [quantity]
    if quantity not in SUMS:
        return _parts(channels, quantity.lower())
    energy = [channel for channel in channels if channel.unit == "kWh" and channel.role in GRID_ROLES]
    # Beside import and export a net channel says the same again, so it counts only before or after them.
    if imports := _outermost(
        [channel for channel in energy if channel.role == Role.IMPORT and not channel.signed]
    ):
        whole = imports[0].name.lower()
        energy = [
            replace(channel, part_of=whole, resolution=imports[0].resolution) if channel.signed else channel
            for channel in energy
            if not channel.signed
            or (len(imports) == 1 and channel.role == Role.IMPORT and not imports[0].part_of)
        ]
    is_gross = any(channel.role == Role.CONSUMPTION for channel in energy)
    if quantity == CONSUMPTION or (is_gross and quantity != Role.GENERATION):
        return energy
    if quantity == NET:
        return [channel for channel in energy if channel.role != Role.GENERATION]
    return [
        channel
        for channel in energy
        if channel.role == quantity or (channel.signed and quantity == Role.EXPORT)
    ]


def is_whole_site(channels: Sequence[Channel], quantity: Quantity) -> bool:
    """Whether all of a site's use passes through a quantity, so that it never rests for a whole day."""
    if isinstance(quantity, Channel):
        role = Role.CONSUMPTION if quantity.role == Role.CONSUMPTION else Role.IMPORT
        return _outermost([meter for meter in members(channels, role) if meter.role == role]) == [quantity]
    return quantity in (CONSUMPTION, NET, Role.IMPORT)


def _parts(channels: Sequence[Channel], name: str) -> list[Channel]:
    parts = [
        channel for channel in channels if channel.unit and name in (channel.name.lower(), channel.part_of)
    ]
    if not parts:
        return []
    main = min(parts, key=lambda channel: channel.name.lower() != name)
    if main.unit in LEVEL_UNITS - {"persons"}:  # two thermometers make no sum
        return [main]
    return [channel for channel in parts if channel.unit == main.unit]


def _outermost(channels: Sequence[Channel]) -> list[Channel]:
    names = {channel.name.lower() for channel in channels}
    return [channel for channel in channels if channel.part_of not in names - {channel.name.lower()}]


def add_once(edges: Ints, meters: Sequence[Meter], binned: Callable[[Meter, Streams], Binned]) -> Binned:
    """The sum of some meters of one role, where one that is `part_of` another is not added to it.

    Where both have readings the whole counts, unless its parts are finer.
    """
    outermost = _outermost([meter.channel for meter in meters])
    wholes = [meter for meter in meters if meter.channel in outermost]
    return sum_channels(edges, [_counted(edges, whole, meters, [], binned) for whole in wholes])


# Not nested in `add_once`: a recursive closure is a cycle, which would keep a batch's readings in memory.
def _counted(
    edges: Ints,
    whole: Meter,
    meters: Sequence[Meter],
    taken: list[Streams],
    binned: Callable[[Meter, Streams], Binned],
) -> Binned:
    if not (parts := _parts_of(whole, meters)):
        return binned(whole, outside(whole.used, taken))
    if all(2 * (part.channel.resolution or DAY) <= (whole.channel.resolution or DAY) for part in parts):
        used = outside(whole.used, [*taken, *_within(whole, meters)])
    else:
        used, taken = outside(whole.used, taken), [*taken, whole.used]
    of_parts = [_counted(edges, part, meters, taken, binned) for part in parts]
    return in_turn(binned(whole, used), sum_channels(edges, of_parts))


def _parts_of(whole: Meter, meters: Sequence[Meter]) -> list[Meter]:
    name = whole.channel.name.lower()
    return [part for part in meters if part.channel.part_of == name and part is not whole]


def _within(whole: Meter, meters: Sequence[Meter]) -> list[Streams]:
    return [used for part in _parts_of(whole, meters) for used in (part.used, *_within(part, meters))]


def combine(quantity: Quantity, meters: Sequence[Meter], edges: Ints, sites: int) -> Summed:
    """The quantity of so many sites between the edges, from the meters of its `members`."""
    gross = [meter for meter in meters if meter.channel.role == Role.CONSUMPTION]
    if isinstance(quantity, Channel) or quantity not in SUMS or not gross:
        return _as_metered(quantity, meters, edges, sites)
    metered = _as_metered(quantity, [meter for meter in meters if meter not in gross], edges, sites)
    if not any(meter.is_sending for meter in gross):
        return metered
    if quantity == CONSUMPTION:
        used = _sum_of_role(Role.CONSUMPTION, meters, edges)
        return Summed(_filled(used, metered.binned), CONSUMPTION)
    net, imported, exported = _flows_of_use(meters, edges)
    if quantity != NET:
        return Summed(_filled(metered.binned, imported if quantity == Role.IMPORT else exported), quantity)
    at_meter = 0 if metered.exported is None else metered.exported
    exported_kwh = np.where(metered.binned.covered >= net.covered, at_meter, exported.amount)
    return Summed(_filled(metered.binned, net), NET, exported=exported_kwh, meters=meters)


def _sum_of_role(role: Role, meters: Sequence[Meter], edges: Ints) -> Binned:
    def binned(meter: Meter, used: Streams) -> Binned:
        # Some systems write what leaves the site with a minus sign.
        return meter.onto(edges, used, -1 if meter.is_mostly_negative else 1, meter.channel.share)

    return add_once(edges, [meter for meter in meters if meter.channel.role == role], binned)


def _flows_of_use(meters: Sequence[Meter], edges: Ints) -> tuple[Binned, Binned, Binned]:
    """Net load, import and export, from consumption less generation.

    A day's surplus does not cancel its night's import, so the two are set off reading by reading.
    """
    sending = {meter.channel.role: meter for meter in meters if meter.is_sending}
    step = max(int(sending[Role.CONSUMPTION].used.gathered().duration.min()), FINEST_NETTING)
    fine = np.union1d(edges, np.arange(edges[0], edges[-1], step))
    net = _sum_of_role(Role.CONSUMPTION, meters, fine)
    if Role.GENERATION in sending:
        net = sum_meters(fine, [net, _sum_of_role(Role.GENERATION, meters, fine).scaled(-1)])
    elif began := [meter.since for meter in meters if meter.channel.role in (Role.GENERATION, Role.EXPORT)]:
        # Since then the site generates, and nothing says how much.
        net = replace(net, covered=net.covered * (fine[1:] <= np.min(began, axis=0)[:, None]))
    net = replace(net, amount=np.where(net.covered > 0, net.amount, 0))
    imported, exported = (replace(net, amount=np.maximum(sign * net.amount, 0)) for sign in (1, -1))
    return _coarsened(net, fine, edges), _coarsened(imported, fine, edges), _coarsened(exported, fine, edges)


def _coarsened(binned: Binned, fine: Ints, edges: Ints) -> Binned:
    """From the `fine` edges onto some of them."""
    if np.array_equal(fine, edges):
        return binned
    firsts, lengths = np.searchsorted(fine, edges[:-1]), np.diff(edges)

    def added(column: Floats) -> Floats:  # the hour that spring skips has no length
        return np.where(lengths > 0, np.add.reduceat(column, firsts, axis=1), 0)

    covered, estimated, coarse = (
        added(share * np.diff(fine)) / lengths.clip(1) for share in binned.columns[1:4]
    )
    return Binned(added(binned.amount), covered, estimated, coarse, binned.since)


def _filled(first: Binned, second: Binned) -> Binned:
    """The first, and the second in the intervals that it covers better."""
    pairs = zip(first.columns[:4], second.columns[:4], strict=True)
    amount, covered, estimated, coarse = (np.where(first.covered >= second.covered, *pair) for pair in pairs)
    return Binned(amount, covered, estimated, coarse, np.minimum(first.since, second.since))


def _as_metered(quantity: Quantity, meters: Sequence[Meter], edges: Ints, sites: int) -> Summed:
    def binned(meter: Meter, used: Streams, sign: int = 0) -> Binned:
        return meter.onto(edges, used, sign, meter.channel.share)

    def nothing() -> Binned:
        return Binned.empty(sites, len(edges) - 1)

    if isinstance(quantity, Channel) or quantity not in SUMS:
        name = quantity.name if isinstance(quantity, Channel) else quantity
        if not meters:
            return Summed(nothing(), name)
        summed = sum_meters(edges, [binned(meter, meter.used) for meter in meters])
        return Summed(summed, name, meters[0].channel.unit in LEVEL_UNITS)

    def outward(role: Role) -> Binned | None:
        is_sending = any(meter.is_sending for meter in meters if meter.channel.role == role)
        return _sum_of_role(role, meters, edges) if is_sending else None

    imports = [meter for meter in meters if meter.channel.role == Role.IMPORT]
    signed = [meter for meter in imports if meter.channel.signed or meter.has_negatives]
    exported, generation = outward(Role.EXPORT), outward(Role.GENERATION)
    if signed and not exported:
        exported = add_once(edges, signed, partial(binned, sign=-1))
    if quantity in (Role.EXPORT, Role.GENERATION):
        return Summed((exported if quantity == Role.EXPORT else generation) or nothing(), quantity)
    imported = add_once(edges, imports, partial(binned, sign=1)) if imports else nothing()
    if quantity == Role.IMPORT or not any(meter.is_sending for meter in imports):
        return Summed(imported, Role.IMPORT.value)
    sent_out, exported_kwh = ([exported.scaled(-1)], exported.amount) if exported else ([], None)
    if quantity == NET:
        return Summed(sum_meters(edges, [imported, *sent_out]), NET, exported=exported_kwh, meters=meters)
    if not generation:
        return Summed(imported, Role.IMPORT.value, exported=exported_kwh)
    used = sum_meters(edges, [imported, generation, *sent_out])
    return Summed(replace(used, amount=np.maximum(used.amount, 0)), "import+generation-export")
