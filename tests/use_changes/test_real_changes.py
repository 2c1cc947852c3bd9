"""Accuracy on real sites, on arrays. The limits lie a little below the figures in the docs."""

import numpy as np
import pytest

from benchmarks.savings_accuracy import Sites
from benchmarks.use_changes_accuracy import DECOYS, INJECTIONS, Homes
from benchmarks.use_changes_data import read_days


@pytest.fixture(scope="module")
def london():
    return Homes(read_days("households/london"))


@pytest.mark.parametrize(
    ("injected", "listed", "confirmed"),
    [
        ("standby only", 0.9, 0.9),
        ("15% of use", 0.9, 0.9),
        ("40% more", 0.76, 0.54),
        ("40% less", 0.8, 0.68),
        ("40% more, evenings", 0.63, 0.44),
    ],
)
def test_injected_changes_are_found_in_time(london, injected, listed, confirmed):
    assert (np.array(london.found(INJECTIONS[injected], 400)) >= [listed, confirmed]).all()


@pytest.mark.parametrize("decoy", ["storage heating ends", "steady heating ends"])
def test_a_home_whose_heating_ends_is_seldom_called_vacant(london, decoy):
    assert london.found(DECOYS[decoy], 400)[0] < 0.12  # 4% are on holiday anyway


def test_real_homes_with_electric_heating_are_not_vacant_all_summer(london):
    sites, days = read_days("households/london").sites, np.arange(len(london.others))
    rows = np.arange(len(sites))[:, None]
    changes = london.judged(london.features, rows, days + 0 * rows)
    for site, vacancies in (
        ("MAC000034", 0),
        ("MAC000052", 0),
        ("MAC000028", 1),
    ):  # the last draws a flat 27 W
        assert min([item.change for item in changes[sites.index(site)]].count("vacant"), 1) == vacancies


def test_untouched_homes_have_under_one_confirmed_step_a_year(london):
    assert london.flagged()[0] < 0.7
    assert london.flagged(every=14)[0] < 0.8


def test_a_real_home_that_was_left_is_found_without_weather():
    days = read_days("households/swiss")
    homes, home = Homes(days), days.sites.index("2519845")  # from 154 to 2 kWh a day, for its last week
    rows = np.arange(len(days.sites))[:, None]
    changes = homes.judged(homes.features, rows, np.arange(49) + 0 * rows)
    assert [(item.day, item.change) for item in changes[home]] == [(42, "vacant")]
    told = [items for items in changes.values() if any(item.confirmed for item in items)]
    assert len(told) < 0.1 * len(rows)  # although most of them heat far more as winter comes


@pytest.mark.parametrize("name", ["households/hue", "offices/bdg2"])
def test_a_cut_of_a_tenth_is_recovered_and_the_placebo_is_inside_its_interval(name):
    sites = Sites(name)
    (shares, margins), (placebo, margin) = sites.saved(sites.rows)
    _, (with_cut, _) = sites.saved(sites.rows, cut=0.1)
    assert with_cut - placebo == pytest.approx(0.1, abs=0.01)
    assert abs(placebo) < min(margin, 0.06)
    assert np.mean(abs(shares) <= margins) >= 0.9
