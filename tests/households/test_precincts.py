import numpy as np
import pytest

from tests.households.fleets import peaking, post_days, refusal


def test_periods_worked_by_hand(api):
    post_days(api, "home", np.repeat([1, 3], 24))
    periods = api.call("GET", "/sites/home/periods")["periods"]
    hours = [5, 3, 4, 4, 3, 5]
    assert [period["mean_kwh"] for period in periods] == [2 * length for length in hours]
    assert [period["deviation_kwh"] for period in periods] == hours
    assert refusal(api.get("/sites/home/routines")) == (422, "insufficient-data")


def test_a_missing_meter_is_no_drop_in_load(api):
    busy = np.repeat([1, 2], 10)[:, None]
    loads = [size * busy * peaking(hour, 1) for size, hour in ((1, 7), (2, 19), (1.5, 12), (1, 22))]
    expected = np.sum(loads, axis=0)
    loads[2][:10] = np.nan  # installed late, and so seen on busy days only
    loads[0][13] = np.nan
    loads[3][15] = 0
    api.call("POST", "/sites", json=[{"site": f"home-{number}", "tags": ["street"]} for number in range(5)])
    for number, values in enumerate([*loads, np.zeros((20, 24))]):
        post_days(api, f"home-{number}", values)
    post_days(api, "elsewhere", peaking(3, 20))
    precinct = api.call("GET", "/precinct", params={"tag": "street"})
    assert precinct["homes"] == 4
    assert precinct["daily_kwh"] == pytest.approx(expected.sum(axis=1), rel=1e-3)
    assert precinct["periods"][3]["mean_kwh"] == pytest.approx(expected[:, 12:16].sum() / 20, rel=1e-3)
    assert precinct["metered"][0] == pytest.approx(4 / 5.5, abs=0.01)
    assert refusal(api.get("/precinct", params={"tag": "nowhere"})) == (404, "not-found")


@pytest.mark.parametrize(
    ("zone", "january"), [("Europe/London", "winter"), ("Africa/Johannesburg", "summer")]
)
def test_typical_days_have_their_seasons(api, zone, january):
    api.call("PUT", "/sites/home", json={"timezone": zone})
    post_days(api, "home", 3 * peaking(7, 20), "2025-01-05T00:00:00")
    post_days(api, "home", peaking(19, 10), "2025-07-05T00:00:00")
    first, second = api.call("GET", "/precinct")["typical_days"]["routines"]
    assert (first["season"], len(first["dates"]), first["seasons"][second["season"]]) == (january, 20, 0)


def test_routines_of_each_circuit(homes):
    channels = {each["channel"]: each for each in homes.call("GET", "/sites/home-00001/routines")["channels"]}
    assert list(channels) == ["total", "ac", "lights", "oven", "power"]
    daily = {}
    for name, channel in channels.items():
        assert channel["clusters"] == len(channel["routines"])
        assert channel["clusters"] in channel["votes"].values()
        daily[name] = sum(routine["share"] * sum(routine["kwh"]) for routine in channel["routines"])
    assert daily.pop("total") == pytest.approx(sum(daily.values()), rel=1e-3)
    assert refusal(homes.get("/sites/home-00001/routines?channel=sauna")) == (422, "insufficient-data")
