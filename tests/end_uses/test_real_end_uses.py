"""End uses and attributes of real homes. Cars are added to homes and from chargers that no weight saw."""

import numpy as np
import polars as pl
import pytest

from benchmarks import end_uses_accuracy as accuracy
from benchmarks.end_uses_data import HAS_A_CAR, homes_of, sites_of
from service.analysis.end_uses.attribute_classifier import MOST_BY_CHANCE, AttributeClassifier, HeldOut
from tests.real_data import real_data


def upload(api, fleet, *conditions):
    readings = pl.read_parquet(real_data(f"households/{fleet}/readings.parquet")).filter(*conditions)
    api.upload("/readings", readings, unit="kWh", timezone=sites_of(fleet)["timezone"][0])
    api.train("end-uses")
    return {row["site"]: row for row in api.call("GET", "/assignments?kind=end-uses")["items"]}


@pytest.mark.parametrize(("fleets", "slots"), [(["london"], 48), (["london", "hue"], 24)])
def test_added_cars_are_found(fleets, slots):
    homes = [home for fleet in fleets for home in accuracy.unseen(fleet, slots)]
    scores = accuracy.car_scores(*accuracy.with_cars(homes, draws=1))
    assert scores["AUC"] >= 0.98
    assert scores["found at 5% false alarms"] >= 0.95
    assert scores["found at 0.5"] >= 0.8
    assert scores["false alarms at 0.5"] <= 0.05
    assert scores["median kWh error"] <= 0.1


@pytest.mark.parametrize("slots", [48, 24])
def test_heat_pumps_and_boilers_are_seldom_taken_for_cars(slots):
    assert (
        np.mean([accuracy.charging_of(home).probability >= 0.5 for home in accuracy.unseen("swiss", slots)])
        <= 0.1
    )


def test_the_one_real_car_is_found(api):
    assert "ev" in upload(api, "hue", pl.col("site") == HAS_A_CAR)[HAS_A_CAR]["detected"]


def test_solar_is_found_from_import_alone(api):
    answers = upload(api, "fontana", pl.col("channel") == "import")
    assert {site for site, answer in answers.items() if "solar" not in answer["detected"]} == set(
        accuracy.FAULTY_SOLAR
    )


def test_homes_without_solar_are_not_said_to_have_it():
    homes = [home.last_year(24).kw for fleet in ("london", "hue") for home in homes_of(fleet)]
    assert (accuracy.solar_probabilities(homes) >= 0.5).mean() <= 0.02


@pytest.mark.parametrize(
    "added",
    [
        lambda: accuracy.added_loads("heating", 20),
        lambda: accuracy.added_loads("heating", 20, by_season=True, stations=accuracy.US_STATIONS),
        lambda: accuracy.added_loads("cooling", 20, stations=accuracy.US_STATIONS),
        lambda: accuracy.added_panels(1),
    ],
    ids=["heating", "heating by season", "cooling", "solar"],
)
def test_probabilities_come_true_as_often_as_they_say(added):
    scores = accuracy.odds_scores(*added())
    assert scores["calibration error"] < 0.04
    assert scores["AUC"] > 0.92


def test_the_size_of_an_array():
    assert all(np.median(np.abs(errors)) < 0.15 for errors in accuracy.size_errors().values())


def test_a_heat_pump_is_told_from_direct_heating_and_shuffled_labels_from_nothing():
    features, classes = accuracy.swiss_heating()
    scores = HeldOut.of(features, classes, seed=0).scores()
    assert scores["auc"] >= 0.92
    assert all(
        abs(row["probability"] - row["right"]) < 0.1 for row in scores["calibration"] if row["homes"] > 20
    )
    labellings = [classes, *(np.random.default_rng(seed).permutation(classes) for seed in range(5))]
    passes = [AttributeClassifier.fit(features, labels).chance(0) <= MOST_BY_CHANCE for labels in labellings]
    assert passes == [True] + [False] * 5
