import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from service.simulator.homes import simulate_homes
from tests.households.fleets import START, answers, codes, peaking, post_days, refusal, trained

KIND = "household-groups"


def test_the_true_groups_are_found_and_keep_their_ids(either_api):
    fleet = simulate_homes(24, START, 28)
    truth = fleet.truth["homes"]
    either_api.load(fleet)
    report = trained(either_api, KIND)["report"]
    before = answers(either_api, KIND, truth["site"])
    assert adjusted_rand_score(truth["group"], [answer["group"] for answer in before.values()]) == 1
    assert len({group["label"] for group in report["groups"]}) == 6
    assert "evening peak" in before["home-00000"]["label"]
    assert report["stability"]["halves_kappa"] == 1

    either_api.load(simulate_homes(3, START, 28, first=24))
    newcomer = either_api.call("GET", "/sites/home-00024/household-group")
    assert newcomer["group"] == before["home-00000"]["group"]
    changes = trained(either_api, KIND, settings={"seed": 5}, activate=True)["report"]["changes"]
    assert changes["new"] == changes["retired"] == []
    after = answers(either_api, KIND, truth["site"])
    assert [each["group"] for each in after.values()] == [each["group"] for each in before.values()]


@pytest.mark.parametrize("method", ["default", "published"])
def test_the_report_agrees_with_the_home_by_pattern_table(homes, fleet, method):
    model = trained(homes, KIND, settings={"method": method}, activate=False)
    found = answers(homes, KIND, fleet.truth["homes"]["site"], model_id=model["id"]).values()
    report, ids = model["report"], [pattern["pattern"] for pattern in model["report"]["patterns"]]
    table = np.array(
        [np.isin(ids, [each["pattern"] for each in answer["patterns"]]) for answer in found], int
    )
    assert (table.T @ table).tolist() == report["pattern_overlaps"]
    assert [pattern["homes"] for pattern in report["patterns"]] == table.sum(axis=0).tolist()
    for group in report["groups"]:
        assert group["homes"] == sum(answer["group"] == group["group"] for answer in found)
    for answer in found:
        assert 2 <= len(answer["routines"]) <= 15
        assert sum(routine["days"] for routine in answer["routines"]) == 56
    assert (model["settings"]["group_by"] == "commonest-pattern") == (method == "published")


def test_odd_meters_make_no_group_and_short_histories_get_none(api):
    for number in range(24):
        post_days(api, f"home-{number}", peaking((7, 19)[number % 2], 14, seed=number))
    post_days(api, "huge", 100 * peaking(19, 14))
    post_days(api, "pump", np.tile(np.where(np.arange(24) == 2, 30, 0.01), 14))
    post_days(api, "dead", np.zeros((14, 24)))
    post_days(api, "new", peaking(7, 3))
    report = trained(api, KIND, settings={"clusters": 2})["report"]
    assert [group["label"] for group in sorted(report["groups"], key=lambda group: group["label"])] == [
        "sharp evening peak",
        "sharp morning peak",
    ]
    found = answers(api, KIND, ["home-1", "huge", "pump"])
    assert found["huge"]["group"] == found["home-1"]["group"]
    assert (codes(found["huge"]), codes(found["pump"])) == ([], ["unusual-home"])
    for site in ("dead", "new"):
        response = api.get(f"/sites/{site}/household-group")
        assert refusal(response) == (422, "insufficient-data")
        assert "7 usable days" in response.json()["detail"]


def test_a_home_between_two_groups_is_told_so(api):
    for number in range(6):
        post_days(api, f"home-{number}", peaking((7, 19)[number % 2], 14, seed=number))
    api.train(KIND, settings={"clusters": 2})
    post_days(api, "both", np.r_[peaking(7, 7), peaking(19, 7)])
    found = answers(api, KIND, ["home-0", "both"])
    assert found["home-0"]["confidence"] > 0.95
    assert found["both"]["confidence"] < 0.6
