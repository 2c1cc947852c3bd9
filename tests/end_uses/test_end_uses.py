"""`end-uses` through HTTP, on homes that are put together from known parts."""

import io

import numpy as np
import polars as pl
import pytest

from loadlens.client import PARQUET
from tests.end_uses.homes import HEATING, SUN, TEMPERATURE, car, day, plain, post
from tests.households.fleets import codes, refusal

YEAR = np.s_[:365]
PLACE = {"timezone": "UTC", "country": "GB"}
USES = ("heating", "cooling", "solar", "ev")


@pytest.fixture(scope="module")
def fleet(either):
    with either.client() as api:
        api.call("PATCH", "/defaults", json=PLACE)
        post(api, "station", TEMPERATURE[YEAR], channel="temperature", unit="degC")
        post(api, "seasons", (plain() + HEATING)[YEAR])
        api.call("PATCH", "/defaults", json={"weather_site": "station"})
        for site, kwh in {
            "plain": plain(),
            "heated": plain() + HEATING + car(),
            "cooled": plain() + (TEMPERATURE - 20).clip(0) / 12,
            "import-only": (plain() - SUN).clip(0),
            "exports": (plain() - SUN).clip(0),
        }.items():
            post(api, site, kwh[YEAR])
        post(api, "exports", (SUN - plain()).clip(0)[YEAR], channel="export")
        daily = {
            "timestamp": [day(number) for number in range(365)],
            "value": (plain() + HEATING)[YEAR].sum(axis=1),
        }
        api.upload("/readings", pl.DataFrame(daily), site="daily", unit="kWh")
        post(api, "two-hourly", (plain() + car())[YEAR].reshape(-1, 2).sum(axis=1), resolution="PT2H")
        post(api, "battery", (plain() * (np.arange(24) > 17) * (SUN == 0))[YEAR])
        post(api, "battery", SUN[YEAR] / 2, channel="export")
        post(api, "ten-days", plain()[:10], first=355)
        post(api, "three-days", plain()[:3], first=362)
        # SUN has no seasons, as near the equator.
        api.call(
            "POST", "/sites", json=[{"site": site, "latitude": "1.3"} for site in ("import-only", "exports")]
        )
        api.train("end-uses")
        yield api


def end_uses(api, site, **query):
    return api.call("GET", f"/sites/{site}/end-uses", params=query)


def untold(answer):
    return {
        warning["evidence"]["end_use"] for warning in answer["warnings"] if warning["code"] == "cannot-tell"
    }


def test_a_plain_home_has_only_its_always_on_load(fleet):
    answer = end_uses(fleet, "plain")
    assert (answer["always_on_kw"], answer["always_on_kwh_per_year"]) == (0.2, 1752)
    assert (answer["detected"], answer["warnings"]) == ([], [])
    assert (answer["start"], answer["end"]) == (day(0), day(365))
    assert all(answer[use]["probability"] <= 0.1 and answer[use]["kwh_per_year"] == 0 for use in USES)


def test_heating_and_a_car_are_told_apart(fleet):
    answer = end_uses(fleet, "heated")
    heating, ev = answer["heating"], answer["ev"]
    assert answer["detected"] == ["ev", "heating"]
    assert heating["kwh_per_year"] == pytest.approx(HEATING[YEAR].sum(), rel=0.1)
    assert (heating["balance_temperature"], heating["kwh_per_degree_day"]) == pytest.approx((15, 2), rel=0.1)
    assert "for each degree below" in heating["evidence"]
    assert ev["kwh_per_year"] == pytest.approx(car()[YEAR].sum(), rel=0.15)
    assert ev["movable_kwh_per_year"] == pytest.approx(car()[YEAR, 17:21].sum(), rel=0.15)
    assert (ev["charging_kw"], ev["sessions_per_week"]) == pytest.approx((7.2, 2.8), rel=0.15)
    assert {18, 19, 20} <= set(ev["usual_hours"]) < set(range(17, 22))


def test_cooling_is_found(fleet):
    answer = end_uses(fleet, "cooled")
    assert answer["detected"] == ["cooling"]
    assert answer["cooling"]["kwh_per_year"] == pytest.approx(
        (TEMPERATURE[YEAR] - 20).clip(0).sum() / 12, rel=0.1
    )


def test_without_weather_the_seasons_tell(fleet):
    answer = end_uses(fleet, "seasons")
    assert (answer["detected"], codes(answer)) == (["heating"], ["no-weather"])
    assert answer["heating"]["balance_temperature"] is None
    assert answer["heating"]["kwh_per_year"] == pytest.approx(HEATING[YEAR].sum(), rel=0.2)


@pytest.mark.parametrize(("site", "seen_in"), [("import-only", "import"), ("exports", "export")])
def test_solar_is_found_and_does_not_pass_for_heating(fleet, site, seen_in):
    answer = end_uses(fleet, site)
    assert (answer["detected"], answer["solar"]["seen_in"]) == (["solar"], seen_in)
    assert answer["always_on_kw"] == 0.2
    assert 2.5 < answer["solar"]["array_kw"] < 7


@pytest.mark.parametrize(
    ("site", "lacking"),
    [
        ("daily", {"always_on_kw", "solar", "ev"}),
        ("two-hourly", {"ev"}),
        ("ten-days", set(USES)),
        ("battery", {"always_on_kw"}),
    ],
)
def test_what_the_readings_cannot_tell_is_null(fleet, site, lacking):
    answer = end_uses(fleet, site)
    assert untold(answer) == lacking == {name for name in ("always_on_kw", *USES) if answer[name] is None}


def test_daily_readings_show_heating(fleet):
    assert end_uses(fleet, "daily")["heating"]["kwh_per_year"] == pytest.approx(HEATING[YEAR].sum(), rel=0.05)


def test_a_winter_shows_heating_but_neither_its_year_nor_cooling(fleet):
    answer = end_uses(fleet, "heated", start=day(0), end=day(70))
    assert (answer["heating"]["probability"] > 0.5, answer["heating"]["kwh_per_year"]) == (True, None)
    assert untold(answer) == {"cooling"}
    assert "short-history" in codes(answer)


@pytest.mark.parametrize("path", ["three-days/end-uses", "station/end-uses", "plain/end-uses?end=2020-01-01"])
def test_too_few_days_are_refused(fleet, path):
    assert refusal(fleet.get(f"/sites/{path}")) == (422, "insufficient-data")


@pytest.mark.parametrize(
    ("assigned", "sites"),
    [("heating", ["daily", "heated", "seasons"]), ("ev", ["heated"]), ("e", []), ("%", [])],
)
def test_the_export_filters_by_end_use(fleet, assigned, sites):
    query = {"kind": "end-uses", "assigned": assigned}
    body = fleet.get("/assignments", params=query, headers={"Accept": PARQUET}).content
    assert pl.read_parquet(io.BytesIO(body))["site"].to_list() == sites


def test_expected_shares_move_the_odds_but_never_invent_an_end_use(api):
    api.call("PATCH", "/defaults", json=PLACE)
    post(api, "station", TEMPERATURE[YEAR], channel="temperature", unit="degC")
    api.call("PATCH", "/defaults", json={"weather_site": "station"})
    post(api, "plain", 4 * plain()[YEAR])
    post(api, "a-heater", (plain() + HEATING / 6)[YEAR])
    answers = {}
    for share in (0.01, 0.9):
        api.train("end-uses", settings={f"{use}_share": share for use in USES}, activate=True)
        answers[share] = {site: end_uses(api, site) for site in ("plain", "a-heater")}
    assert [each["a-heater"]["detected"] for each in answers.values()] == [[], ["heating"]]
    rare, common = (each["plain"] for each in answers.values())
    assert all(rare[use]["probability"] < common[use]["probability"] < 0.5 for use in USES[:3])


def test_one_home_is_fleet_enough_and_its_answer_follows_each_day(api):
    api.call("PATCH", "/defaults", json=PLACE)
    post(api, "only", (plain() + car())[:100])
    api.train("end-uses")
    assert end_uses(api, "only")["detected"] == ["ev"]
    post(api, "only", plain()[:1], first=100)
    assert end_uses(api, "only")["end"] == day(101)
    given = {"site": "new", "channel": "mains", "start": f"{day(0)}T00:00:00Z", "resolution": "PT1H"}
    series = [given | {"unit": "kWh", "values": (plain() + car())[:60].ravel().tolist()}]
    (row,) = api.call("POST", "/predictions/end-uses", json={"series": series, "timezone": "UTC"})["items"]
    assert row["detected"] == ["ev"]
