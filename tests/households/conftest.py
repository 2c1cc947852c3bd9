import pytest

from service.simulator.homes import simulate_homes
from tests.households.fleets import START


@pytest.fixture(scope="session")
def fleet():
    """Eight weeks from late summer, with circuits, some solar and weather."""
    return simulate_homes(36, START, 56, circuits=True, solar_share=0.2, weather=True)


@pytest.fixture(scope="session")
def homes(embedded, fleet):
    """A tenant that holds the fleet. Tests may add models, but change no readings."""
    with embedded.client() as client:
        client.load(fleet)
        yield client
