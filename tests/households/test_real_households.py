"""The targets on real homes. Run with `-s` to see the figures."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import cohen_kappa_score

from tests.households.fleets import answers, trained
from tests.real_data import load_real, real_data

SWISS_MIDDLE = "2018-11-22"


@pytest.fixture(scope="module")
def swiss(embedded):
    with embedded.client() as client:
        load_real(client, "households/swiss")
        yield client


@pytest.fixture(scope="module")
def hue(embedded):
    with embedded.client() as client:
        load_real(client, "households/hue")
        yield client


@pytest.fixture(scope="module")
def swiss_hours():
    """The sites, and kWh[site, day, hour] worked out without the service."""
    readings = pl.read_parquet(real_data("households/swiss/readings.parquet")).sort("site", "timestamp")
    sites = readings["site"].cast(str).unique(maintain_order=True).to_list()
    return sites, readings["value"].to_numpy().reshape(len(sites), 49, 24, 4).sum(axis=3)


def groups(api, sites, **query):
    found = answers(api, "household-groups", sites, **query)
    return np.array([found[site]["group"] or 0 for site in sites])


def test_swiss_groups_are_even_distinct_and_lasting(swiss, swiss_hours):
    sites, kwh = swiss_hours
    report = trained(swiss, "household-groups", settings={"clusters": 8})["report"]
    whole, first, second = (
        groups(swiss, sites, **part) for part in ({}, {"end": SWISS_MIDDLE}, {"start": SWISS_MIDDLE})
    )
    placed, both = whole > 0, (first > 0) & (second > 0)
    level = kwh[placed].mean(axis=2, keepdims=True)
    mean_days = np.nanmean(kwh[placed] / np.where(level > 0.005, level, np.nan), axis=1)
    members = [mean_days[whole[placed] == group] for group in np.unique(whole[placed])]
    explained = 1 - sum(days.var(axis=0).sum() * len(days) for days in members) / (
        mean_days.var(axis=0).sum() * placed.sum()
    )
    sizes, kappa = [len(days) for days in members], cohen_kappa_score(first[both], second[both])
    print(f"\n{sizes=} {explained=:.3f} {kappa=:.3f}", report["stability"])
    assert (len(sizes), placed.sum() > 520) == (8, True)
    assert min(sizes) >= 3
    assert max(sizes) <= 0.4 * placed.sum()
    assert explained >= 0.5
    assert kappa >= 0.75
    assert report["explained_variance"] == pytest.approx(explained, abs=0.01)
    assert min(report["stability"]["other_seed"], report["stability"]["more_homes"]) >= 0.9

    swiss.train("household-groups", settings={"clusters": 8, "seed": 1}, activate=True)
    assert (groups(swiss, sites) == whole).mean() >= 0.9


def test_the_published_recipe_puts_swiss_homes_in_one_group(swiss):
    report = trained(swiss, "household-groups", settings={"method": "published"}, activate=False)["report"]
    print("\npublished", [group["homes"] for group in report["groups"]])
    assert report["largest_share"] > 0.8


@pytest.mark.parametrize(("normalisation", "clusters"), [("day", 6), ("household", 12)])
def test_swiss_days_keep_their_shape(swiss, swiss_hours, normalisation, clusters):
    def shapes(seed):
        settings = {"normalisation": normalisation, "clusters": clusters, "seed": seed}
        report = trained(swiss, "load-shapes", settings=settings, activate=True)["report"]
        found = answers(swiss, "load-shapes", swiss_hours[0]).values()
        return report, np.array(
            [day["shape"] for each in found for day in each["days"] or () if day["shape"]]
        )

    (report, before), (_, after) = shapes(0), shapes(1)
    print(f"\n{normalisation} {clusters}: kept {(before == after).mean():.3f}", report["stability"])
    assert (before == after).mean() >= 0.9
    assert report["stability"]["more_homes"] >= 0.9


@pytest.mark.parametrize("fleet", ["swiss", "hue"])
def test_the_backtest_meets_its_targets(request, fleet):
    model = trained(request.getfixturevalue(fleet), "day-ahead", settings={"clusters": 6})
    print(f"\n{fleet}", model["report"]["backtest"])
    on_time, late = (model["report"]["backtest"][name] for name in ("on_time", "late_48_hours"))
    assert on_time["improvement"] >= 0.05
    assert 0.77 <= on_time["band_coverage"] <= 0.83
    assert on_time["shape_accuracy"] > on_time["commonest_shape_accuracy"]
    assert abs(on_time["total_bias"]) <= 0.03
    assert late["improvement"] > 0
