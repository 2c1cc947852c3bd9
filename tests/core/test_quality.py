"""Readiness: what is wrong with a site's data, and the one definition of a usable day."""

import numpy as np
import pytest

from tests.core.test_storage import send, series
from tests.real_data import load_real


def ordinary(days):
    return (0.2 + np.random.default_rng(0).random(48 * days)).round(3).tolist()


@pytest.mark.parametrize(
    ("first", "values", "state", "problem"),
    [
        (10, [None] * 4, "usable", None),
        (10, [None] * 5, "incomplete", "gaps"),
        (0, [None] * 48, "missing", "gaps"),
        (0, [0.0] * 48, "inactive", "outages"),
        (0, [0.01, -0.01] * 24, "inactive", "negative-values"),
        (10, [0.0] * 10, "outage", "outages"),
        (0, [0.3] * 48, "usable", "flat-lines"),
        (10, [900.0], "usable", "spikes"),
        (10, [4294967.295], "usable", "error-codes"),
    ],
    ids=["short gap", "long gap", "no data", "zeros", "noise", "outage", "stuck", "spike", "error code"],
)
def test_the_state_of_a_day(api, first, values, state, problem):
    sent = ordinary(8)
    sent[96 + first : 96 + first + len(values)] = values
    send(api, series(sent))
    quality = api.call("GET", "/sites/a/quality")
    assert quality["days"] == ["usable"] * 2 + [state] + ["usable"] * 5
    assert problem in quality["problems"] if problem else quality["problems"] == []
    assert api.call("GET", "/sites/a/readings?raw=true")["values"] == sent


def test_gaps_and_estimates_are_measured(either_api):
    send(either_api, series(ordinary(1)[:36]), series(ordinary(1)[:36], offset=60, quality="estimated"))
    (channel,) = either_api.call("GET", "/sites/a/quality")["channels"]
    assert channel["daily_coverage"] == [0.75, 0.75]
    assert channel["estimated_share"] == 0.5
    assert channel["gaps"]["longest"] == [{"start": "2024-03-01T18:00:00Z", "end": "2024-03-02T06:00:00Z"}]


def test_daily_readings_show_no_shape(api):
    send(api, series([10.0, 12.0, 9.0], resolution="P1D"))
    assert api.call("GET", "/sites/a/quality")["day_counts"] == {"coarse": 3}


def test_earlier_occupants_are_left_out(api):
    send(api, series(ordinary(8)))
    api.call("PATCH", "/sites/a", json={"occupied_since": "2024-03-06"})
    quality = api.call("GET", "/sites/a/quality")
    assert (quality["start"], quality["day_counts"]) == ("2024-03-06", {"usable": 3})
    assert len(api.call("GET", "/sites/a/readings")["values"]) == 8 * 48


def test_the_faults_of_the_swiss_homes_are_found(api):
    load_real(api, "households/swiss")
    fleet = api.call("GET", "/quality?limit=1000")["items"]
    dead = [site for site in fleet if site["dead"]]
    assert (len(fleet), len(dead)) == (537, 6)
    assert sum("negative-values" in site["problems"] for site in fleet) == 1
    assert not any(site["kinds"]["household-groups"]["ready"] for site in dead)
    assert sum(site["kinds"]["household-groups"]["ready"] for site in fleet) > 520
