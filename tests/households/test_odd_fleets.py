"""Whatever the fleet, training ends in a model that answers, or in a refusal that says what is needed."""

import numpy as np
import pytest

from tests.households.fleets import answers, peaking, post_days, refusal

KINDS = ("household-groups", "load-shapes", "comfort-groups", "day-ahead")
FLEETS = {
    "identical and constant": ([np.ones((14, 24))] * 52, set(KINDS)),
    "four homes for a week": ([peaking(hour, 7) for hour in (3, 7, 12, 19)], set(KINDS)),
    "one home": ([peaking(19, 8)], {"load-shapes", "day-ahead"}),
    "four days": ([peaking(19, 4)], {"day-ahead"}),
    "a few hours": ([np.ones(5)], set()),
    "dead": ([np.zeros((10, 24))] * 4, {"comfort-groups"}),
}


@pytest.mark.parametrize(
    ("name", "method"), [*((name, "default") for name in FLEETS), ("four homes for a week", "published")]
)
def test_odd_fleets(api, name, method):
    loads, trainable = FLEETS[name]
    sites = [f"home-{number}" for number in range(len(loads))]
    for site, values in zip(sites, loads, strict=True):
        post_days(api, site, values)
        post_days(api, site, values, channel="ac")
    api.call("PUT", "/sites/silent", json={})
    for kind in KINDS:
        job = api.wait(api.call("POST", "/models", json={"kind": kind, "settings": {"method": method}}))
        assert job["error_code"] == (None if kind in trainable else "insufficient-data"), (kind, job)
        if kind in trainable:
            found = answers(api, kind, [sites[0], "silent"])
            assert [answer["code"] for answer in found.values()] == [None, "insufficient-data"], kind
            assert api.get("/sites/silent/forecast").status_code in (409, 422)
    for path in ("/precinct", "/forecast", "/sites/home-0/routines", "/sites/silent/periods"):
        assert api.get(path).status_code in (200, 409, 422), path


def test_finer_resolutions_answer_for_all_but_daily_meters(api):
    for hour in (3, 7, 12, 19):
        post_days(api, f"home-{hour}", peaking(hour, 10, slots=96), resolution="PT15M")
    post_days(api, "hourly", peaking(19, 10))
    post_days(api, "daily", np.full(10, 8), resolution="P1D")
    for kind in ("household-groups", "load-shapes", "day-ahead"):
        api.train(kind, settings={"resolution": "PT15M"})
        found = answers(api, kind, ["home-7", "hourly", "daily"])
        assert found["hourly"]["reason"] is None
        assert "coarse" in found["daily"]["reason"]
    assert np.argmax(found["home-7"]["mean"]) // 4 == 7
    assert len(found["home-7"]["mean"]) == 96


def test_questions_at_the_ends_of_time(api):
    for hour in (3, 7, 12, 19):
        post_days(api, f"home-{hour}", peaking(hour, 10))
    api.train("day-ahead")
    for moment in ("1970-01-01", "2100-12-31"):
        for path in ("/sites/home-3/forecast", "/forecast"):
            for name in ("date", "as_of"):
                assert refusal(api.get(path, params={name: moment})) == (422, "insufficient-data")
    for query in ({"start": "2100-12-31"}, {"end": "1970-01-01"}):
        for path in ("/precinct", "/sites/home-3/periods", "/sites/home-3/routines"):
            assert api.get(path, params=query).status_code == 422
