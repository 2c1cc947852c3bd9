"""The fleet that `loadlens demo` loads, and that the examples in the API's documentation refer to."""

from collections.abc import Iterator
from datetime import date

from service.simulator.appliances import simulate_appliances, simulate_monitored_homes
from service.simulator.fleet import Fleet
from service.simulator.homes import simulate_homes
from service.simulator.offices import simulate_offices

START = date(2026, 1, 1)
DAYS = 365
HOMES_AT_ONCE = 20


def demo_fleet(homes: int = 100, offices: int = 3) -> Iterator[Fleet]:
    """A year of homes with circuits and a washer each, of offices, and a month of one home's plugs."""
    yield simulate_appliances(homes, START, DAYS, appliance="washer", prefix="home")
    for first in range(0, homes, HOMES_AT_ONCE):
        count = min(HOMES_AT_ONCE, homes - first)
        yield simulate_homes(count, START, DAYS, first=first, circuits=True, solar_share=0.15, weather=True)
    yield simulate_offices(offices, START, DAYS)
    yield simulate_monitored_homes(1, date(2026, 12, 1), 31, faults=True)
