"""Real readings in, models trained by workers, three answers out. In both modes."""

from tests.real_data import load_real


def test_a_households_group(either_api):
    load_real(either_api, "households/swiss")
    model_id = either_api.train("household-groups")["model_id"]
    groups = either_api.call("GET", f"/models/{model_id}")["report"]["groups"]
    answer = either_api.call("GET", "/sites/1000317/household-group")
    assert (answer["group"], answer["label"]) in [(group["group"], group["label"]) for group in groups]
    assert len(groups) > 2


def test_an_appliances_usage_class(either_api):
    load_real(either_api, "appliances/ev-norway")
    either_api.train("usage-classes")
    rows = either_api.call("GET", "/assignments?kind=usage-classes&limit=1000")["items"]
    assert {row["usage_class"] for row in rows if not row["code"]} == {"low", "medium", "high"}


def test_an_offices_occupancy_level(either_api):
    load_real(either_api, "offices/nrel")
    either_api.train("occupancy-levels", site="nrel_rsf")
    days = either_api.call("GET", "/sites/nrel_rsf/occupancy-level?start=2011-07-02&end=2011-07-07")["days"]
    assert [day["level"] == "zero" for day in days] == [True, True, True, False, False]  # around July 4
