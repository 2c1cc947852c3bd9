from datetime import date

import pytest

from service.simulator.appliances import simulate_appliances
from service.simulator.offices import simulate_offices
from tests.demand_response.fleets import day, flat, measure, names, noisy, post, record, targets


def cycles(appliance, hour, kwh):
    """One hour every day."""
    return [
        {"site": "home", "appliance": appliance, "energy_kwh": kwh}
        | {"start": f"{day(number)}T{hour}:00:00Z", "end": f"{day(number)}T{hour + 1}:00:00Z"}
        for number in range(45)
    ]


def test_suggestions_follow_from_the_sites_own_numbers(either_api):
    api, mains, oven = either_api, flat(1), flat(0)
    mains[:, 13], mains[:, 17:21], oven[:, 19] = 0, 3, 0.5
    post(api, {"home": mains})
    post(api, {"home": oven}, channel="oven")
    rows = cycles("dishwasher", 18, 1.2) + cycles("dryer", 10, 3) + cycles("kettle", 18, 2)
    api.call("POST", "/appliances/cycles", json={"rows": rows})

    def suggested(**peak):
        found = api.call("GET", "/sites/home/profile", params=peak)["suggestions"]
        return [
            tuple(one[name] for name in ("subject", "from_hour", "to_hour", "kwh_per_week")) for one in found
        ]

    above_mean = pytest.approx(7 * 4 * (3 - 31 / 24), abs=0.01)
    assert suggested() == [(None, 17, None, above_mean), ("dishwasher", 18, 13, 8.4), ("oven", 19, None, 3.5)]
    assert suggested(peak_start=22, peak_end=11) == [("dryer", 10, 13, 21)]
    assert api.get("/sites/home/profile?peak_start=3&peak_end=3").status_code == 422


def test_a_profile_agrees_with_each_call_and_says_what_is_lacking(api):
    post(api, {f"home-{number}": noisy(1, number) for number in range(4)})
    api.train("load-shapes", settings={"clusters": 2})
    record(api, ["home-0"])
    measured = measure(api)["total"]["reduction_kwh"]
    profile = api.call("GET", "/sites/home-0/profile")
    assert profile["answers"] == {"load-shapes": api.call("GET", "/sites/home-0/load-shapes")}
    assert profile["unavailable"]["household-groups"]["code"] == "no-model"
    assert [(one["event"], one["reduction_kwh"]) for one in profile["events"]] == [("peak", measured)]
    api.call("PUT", "/sites/empty", json={})
    empty = api.call("GET", "/sites/empty/profile")
    assert (empty["usual_day"], empty["suggestions"], empty["answers"]) == (None, [], {})


def test_usage_classes_reach_the_profile_and_targeting(api):
    fleet = simulate_appliances(40, date(2023, 2, 15), 365, appliance="washer", prefix="home")
    api.load(fleet)
    post(api, {site["site"]: flat() for site in fleet.sites[:12]})
    api.train("usage-classes", appliance_type="washer")
    classes = {
        site: api.call("GET", f"/sites/{site}/profile")["appliances"][0]["answers"]["usage-classes"][
            "usage_class"
        ]
        for site in names(fleet.sites[:12])
    }
    found = targets(api, count=12, usage_class=["low", "high"], appliance_type="washer")
    assert (
        set(names(found["sites"])) == {site for site in classes if classes[site] != "medium"} != set(classes)
    )


def test_offices_are_targeted_by_their_latest_occupancy_level(api):
    api.load(simulate_offices(1, date(2023, 8, 1), 197, timezone="UTC"))
    post(api, {"office-00000": flat(days=44)})
    api.train("occupancy-levels", site="office-00000")
    level = api.call("GET", "/sites/office-00000/profile")["answers"]["occupancy-levels"]["level"]
    others = list({"zero", "medium", "high"} - {level})
    assert names(targets(api, count=1, occupancy_level=level)["sites"]) == ["office-00000"]
    assert targets(api, count=1, occupancy_level=others)["excluded"] == {"filtered": 1}
