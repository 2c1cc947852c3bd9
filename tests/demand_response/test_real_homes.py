import pytest

from tests.demand_response.backtest import CUT, Backtest


@pytest.fixture(scope="module")
def swiss(embedded):
    with embedded.client() as api:
        yield Backtest(api, "households/swiss")


def test_targeting_ranks_as_well_as_the_mean_and_keeps_its_promise(swiss):
    scores = swiss.targeting(confidences=[0.8])
    assert scores["days"] == 35
    assert scores["captured"] >= scores["captured_by_14_day_mean"] - 0.005
    assert abs(scores["bias"]) <= 0.03
    assert scores["cohort_in_band"] == pytest.approx(0.8, abs=0.1)
    ((stated, met),) = scores["stated_and_met"]
    assert met == pytest.approx(stated, abs=0.1)


@pytest.mark.parametrize("cut", [0, CUT])
def test_the_default_baseline_finds_the_cut_that_there_was(swiss, cut):
    scores = swiss.measurement(swiss.targeted, cut=cut)["default"]
    assert scores["days"] == 35
    assert scores["estimate"] == pytest.approx(cut, abs=0.02)
    assert scores["covered"] >= 0.9
