"""Cycles over HTTP, whichever way they came in."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from service.simulator.appliances import MARKERS, simulate_monitored_homes
from tests.real_data import load_real, real_data

MIDNIGHT = datetime(2025, 3, 1, tzinfo=UTC)


def cycles_of(api, site, appliance, **params):
    items, params = [], {"limit": 1000} | params
    while True:
        page = api.call("GET", f"/sites/{site}/appliances/{appliance}/cycles", params=params)
        items += page["items"]
        if not page["next_cursor"]:
            break
        params["cursor"] = page["next_cursor"]
    schema = {"start": pl.String, "end": pl.String, "energy_kwh": pl.Float64, "plausible": pl.Boolean}
    return pl.DataFrame(items, schema).with_columns(
        pl.col("start", "end").str.to_datetime(time_unit="ms", time_zone="UTC")
    )


def at(minute):
    return MIDNIGHT + timedelta(minutes=minute)


def send_power(api, first_minute, watts):
    stamps = [at(first_minute + step) for step in range(len(watts))]
    table = {"site": "a", "appliance": "dishwasher", "timestamp": stamps, "value": watts}
    api.upload("/appliances/power", pl.DataFrame(table), timezone="UTC")


def test_a_cycle_over_midnight_and_two_requests_is_one(either_api):
    send_power(either_api, 0, [1200] * 30 + [0] * 60)
    send_power(either_api, -90, [0] * 60 + [1200] * 30)
    whole = [(at(-30), at(30), pytest.approx(1.2), True)]
    assert cycles_of(either_api, "a", "dishwasher").rows() == whole
    assert cycles_of(either_api, "a", "dishwasher", end="2025-03-01").rows() == whole
    assert cycles_of(either_api, "a", "dishwasher", start="2025-03-01").is_empty()


def test_a_run_that_two_feeds_tell_of_counts_once(api):
    send_power(api, 0, [0] * 60 + [900] * 60 + [0] * 200 + [900] * 60 + [0] * 9)
    sent = {"site": "a", "appliance": "dishwasher", "start": [at(55), at(900)], "end": [at(125), at(902)]}
    api.upload("/appliances/cycles", pl.DataFrame(sent))
    found = cycles_of(api, "a", "dishwasher").select("start", "plausible")
    assert found.rows() == [(at(55), True), (at(320), True), (at(900), False)]


def test_type_settings_apply_to_stored_data_and_keep_the_other_defaults(api):
    send_power(api, 0, [0] * 9 + [900] * 20 + [0] * 30 + [900] * 20 + [0] * 9)
    assert len(cycles_of(api, "a", "dishwasher")) == 1
    changed = api.call("PUT", "/appliance-types/dishwasher", json={"longest_pause": "PT5M"})
    assert (changed["longest_pause"], changed["threshold_w"]) == ("PT5M", 20)
    assert api.call("PUT", "/appliance-types/dishwasher", json=changed) == changed
    assert changed | {"appliance_type": "dishwasher"} in api.call("GET", "/appliance-types")["items"]
    assert len(cycles_of(api, "a", "dishwasher")) == 2
    api.call("PUT", "/appliance-types/dishwasher", json={})
    assert api.call("GET", "/appliance-types/dishwasher")["longest_pause"] == "PT45M"


@pytest.mark.parametrize(
    "settings",
    [
        {"start_markers": MARKERS["start_markers"]},
        {"start_markers": [{"name": "x"}], "stop_markers": [{"name": "x"}]},
        {"shortest_cycle": "P1D"},
        {"threshold_w": -1},
        {"pause": "PT1M"},
    ],
)
def test_senseless_type_settings_are_refused(api, settings):
    assert api.put("/appliance-types/washer", json=settings).status_code == 422


def test_signals_make_cycles_once_their_markers_are_set(either_api):
    log = [
        ("finished", "2025-03-01T13:00:00+02:00", "2025-03-01T13:00:05+02:00"),
        ("running", "2025-03-01T07:00:00Z", "2025-03-02T07:00:00Z"),  # its stop is lost
        ("running", "2025-03-01T11:00:00+01:00", "2025-03-01T11:00:05+01:00"),
        ("running", "2025-03-01T11:00:00+01:00", "2025-03-01T11:00:09+01:00"),
    ]
    rows = [
        {"site": "a", "appliance": "oven", "name": "state", "value": v, "recorded_at": t, "received_at": r}
        for v, t, r in log
    ]
    either_api.call("POST", "/appliances/signals", json={"rows": rows}, params={"timezone": "UTC"})
    page = either_api.call("GET", "/sites/a/appliances/oven/cycles")
    assert (page["items"], page["warnings"][0]["code"]) == ([], "no-markers")
    either_api.call("PUT", "/appliance-types/oven", json=MARKERS)
    assert cycles_of(either_api, "a", "oven").rows() == [(at(600), at(660), None, True)]


def test_pages_hold_every_true_cycle_once(api):
    fleet = simulate_monitored_homes(1, date(2025, 1, 1), 40)
    api.upload("/appliances/power", fleet.power.filter(appliance="dishwasher"), timezone="UTC")
    true = fleet.truth["cycles"].filter(appliance="dishwasher").select("start", "end")
    assert cycles_of(api, "monitored-00000", "dishwasher", limit=7).select("start", "end").equals(true)


def test_every_uk_dale_mark_is_found(api):
    load_real(api, "appliances/ukdale-marked")
    marks = pl.read_csv(real_data("appliances/ukdale-marked/marks.csv"), try_parse_dates=True)
    found = {name: cycles_of(api, "ukdale_2", name) for name in marks["appliance"].unique()}
    errors = []
    for _, appliance, start, end in marks.rows():
        (cycle,) = found[appliance].filter(pl.col("start") < end, pl.col("end") > start).rows()
        errors.append([abs(cycle[0] - start).total_seconds(), abs(cycle[1] - end).total_seconds()])
    print("median error of starts and ends, s:", np.median(errors, axis=0))
    assert (np.median(errors, axis=0) <= 120).all()


def test_refit_counts(api):
    folder = real_data("appliances/refit")
    power = pl.read_parquet(folder / "power.parquet").filter(
        ~pl.col("appliance").is_in(["kettle", "microwave"])
    )
    api.upload("/appliances/power", power, timezone="Europe/London")
    rough = {
        ("refit_2", "washing_machine"): 311,
        ("refit_2", "dishwasher"): 464,
        ("refit_20", "washing_machine"): 165,
    }
    counts = {appliance: len(cycles_of(api, *appliance)) for appliance in rough}
    assert counts == pytest.approx(rough, rel=0.15)

    # The rough count of 52 is too low: these runs are all alike, far apart, and make up the plug's energy.
    runs = cycles_of(api, "refit_20", "dishwasher")
    total_kwh = power.filter(site="refit_20", appliance="dishwasher")["value"].sum() * 30 / 3.6e6
    print(counts, len(runs), total_kwh)
    assert runs["energy_kwh"].is_between(0.7, 1.2).all()
    assert runs["start"].diff().min() > timedelta(hours=12)
    assert runs["energy_kwh"].sum() == pytest.approx(total_kwh, rel=0.01)


def test_tracebase_loads_as_it_is_and_every_plug_has_cycles(api):
    load_real(api, "appliances/tracebase")
    for site in pl.read_csv(real_data("appliances/tracebase/sites.csv"))["site"]:
        cycles = cycles_of(api, site, site.removeprefix("tracebase_").rsplit("_", 1)[0])
        assert timedelta(minutes=30) < (cycles["end"] - cycles["start"]).median() < timedelta(hours=3)
