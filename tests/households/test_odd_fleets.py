"""Whatever the fleet, training ends in a model that answers, or in a refusal that says what is needed."""

import numpy as np
import pytest

from tests.households.fleets import answers, peaking, post_days

KINDS = ("household-groups", "load-shapes", "comfort-groups", "day-ahead")
FLEETS = {
    "identical and constant": ([np.ones((30, 24))] * 60, set(KINDS)),
    "four homes for a week": ([peaking(hour, 7) for hour in (3, 7, 12, 19)], set(KINDS)),
    "one home": ([peaking(19, 8)], {"load-shapes", "day-ahead"}),
    "four days": ([peaking(19, 4)], {"day-ahead"}),
    "a few hours": ([np.ones(5)], set()),
    "dead": ([np.zeros((10, 24))] * 4, {"comfort-groups"}),
}


@pytest.mark.parametrize("method", ["default", "published"])
@pytest.mark.parametrize("name", FLEETS)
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
