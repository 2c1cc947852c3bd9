from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from service.simulator.homes import simulate_homes

START = date(2025, 1, 6)


def test_a_fleet_made_in_pieces_is_the_same_fleet():
    whole = simulate_homes(5, START, 7, solar_share=0.5)
    pieces = [
        simulate_homes(2, START, 7, solar_share=0.5),
        simulate_homes(3, START, 7, first=2, solar_share=0.5),
    ]
    assert whole.sites == pieces[0].sites + pieces[1].sites
    assert_frame_equal(whole.readings, pl.concat(piece.readings for piece in pieces))


def test_meters_and_circuits_balance():
    readings = simulate_homes(3, START, 7, circuits=True, solar_share=1).readings
    wide = readings.pivot("channel", index=["site", "timestamp"], values="value")
    metered = wide["mains"] + wide["generation"] - wide["export"]
    assert (metered - wide.select("lights", "oven", "power", "ac").sum_horizontal()).abs().max() < 1e-9
    assert 5 < metered.sum() / 21 < 30
    assert wide["export"].sum() > 0


@pytest.mark.parametrize(("day", "hours"), [(date(2025, 4, 6), 25), (date(2025, 10, 5), 23)])
def test_clock_change_days_have_their_true_length(day, hours):
    assert len(simulate_homes(1, day, 1, resolution=timedelta(hours=1)).readings) == hours


def test_the_weather_is_the_same_whenever_a_simulation_starts():
    long, short = (
        simulate_homes(1, START + timedelta(skip), 9 - skip, weather=True).readings.filter(
            channel="temperature"
        )
        for skip in (0, 5)
    )
    assert_frame_equal(long.tail(len(short)), short)
