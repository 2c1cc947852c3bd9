"""Changes of use through HTTP: the answer, the nights, the feed and webhooks."""

import json
from datetime import date

import numpy as np
import pytest

from tests.demand_response.fleets import FIRST, day, post, remove_addresses, set_address, tables, warned
from tests.demand_response.stand_ins import Receiver
from tests.use_changes.homes import TEMPERATURE, changed, home, left, post_daily, post_weather

KIND = "use-changes"


def ask(api, site, **query):
    return api.call("GET", f"/sites/{site}/use-changes", params=query)


def dated(answer):
    return [((date.fromisoformat(item["date"]) - FIRST).days, item["change"]) for item in answer["items"]]


def test_a_lone_home_without_weather_or_a_model_is_answered_and_told_what_is_missing(api):
    post(api, {"home": left(changed(home(0, 260), 60, times=1.6), 130, 150), "new": home(1, 10)})
    answer = ask(api, "home")
    assert dated(answer) == [(60, "higher"), (130, "vacant"), (150, "reoccupied")]
    assert [item["size"] for item in answer["items"][:2]] == pytest.approx([0.6, -0.85], abs=0.07)
    assert (answer["status"], answer["allowed_for"], answer["model_id"]) == ("occupied", [], "")
    assert set(warned(answer)) == {"no-weather", "no-other-sites"}

    assert dated(ask(api, "home", start=day(125), end=day(145))) == [(130, "vacant")]
    assert ask(api, "home", end=day(137))["vacant_since"] == day(130)
    assert ask(api, "home", end=day(136))["status"] == "occupied"
    assert dated(ask(api, "home", end=day(75))) == []  # it has not lasted yet
    refusals = [
        api.get(f"/sites/{site}/use-changes", params=query).json()
        for site, query in [
            ("new", {}),
            ("home", {"start": day(300), "end": day(310)}),
            ("home", {"start": day(100), "end": day(90)}),
            ("nobody", {}),
        ]
    ]
    codes = ["insufficient-data", "insufficient-data", "invalid-input", "not-found"]
    assert [refusal["code"] for refusal in refusals] == codes


def test_the_end_of_storage_heating_is_a_fall_and_no_vacancy(api):
    kwh = home(0, 100)
    kwh[:60, :7] += 6
    post(api, {"home": kwh})
    answer = ask(api, "home")
    assert (answer["status"], dated(answer)) == ("occupied", [(60, "lower")])


@pytest.mark.parametrize("first", [50, 63, 70])
def test_a_vacancy_is_found_across_a_change_from_daily_to_hourly_readings(api, first):
    kwh = left(home(0, 90), first)
    post_daily(api, {"home": kwh[:60].sum(axis=1)})
    kwh[:60] = np.nan
    post(api, {"home": kwh})
    assert dated(ask(api, "home")) == [(first, "vacant")]


def test_what_weather_or_the_other_homes_explain_is_no_change(api):
    post(api, {f"home-{seed}": changed(home(seed, 90), 50, times=1.6) for seed in range(8)})
    post(api, {"steady": home(9, 90)})
    cold = np.r_[TEMPERATURE[150:200], TEMPERATURE[:40]]
    post_weather(api, 90, cold)
    post(api, {"heated": home(10, 90) + (14 - cold[:, None]).clip(0) / 24})
    answers = {site: ask(api, site) for site in ("home-0", "steady", "heated")}
    assert {site: (dated(answer), answer["allowed_for"]) for site, answer in answers.items()} == {
        "home-0": ([], ["other-sites"]),
        "steady": ([], ["other-sites"]),
        "heated": ([], ["weather"]),
    }
    api.call("PATCH", "/sites/heated", json={"weather_site": None, "kind": "office"})
    assert dated(ask(api, "heated")) == [(50, "higher")]


def test_gaps_and_zeros_are_no_vacancy_and_daily_readings_can_show_one(api):
    post(api, {"gap": changed(home(0, 60), 35, 55, times=np.nan), "dead": changed(home(1, 60), 40, times=0)})
    post_daily(api, {"daily": left(home(2, 60), 40).sum(axis=1)})
    assert dated(ask(api, "gap")) == dated(dead := ask(api, "dead")) == []
    assert "dead-meter" in warned(dead)
    assert dated(daily := ask(api, "daily")) == [(40, "vacant")]
    assert "coarse-readings" in warned(daily)
    post_daily(api, {"halved": changed(home(1, 150), 70, times=0.5).sum(axis=1)})
    assert dated(ask(api, "halved")) == [(70, "lower")]


def test_a_vacant_home_is_a_finding_and_its_group_says_so(api):
    post(api, {f"home-{seed}": home(seed, 50) for seed in range(4)} | {"empty": left(8 * home(4, 50), 41)})
    api.train("household-groups")
    assert warned(api.call("GET", "/sites/empty/household-group"))["vacant"] == {"since": day(41)}
    assert "vacant" not in warned(api.call("GET", "/sites/home-0/household-group"))
    assert [site["site"] for site in api.call("GET", "/quality?problem=vacant")["items"]] == ["empty"]


def test_nights_tell_each_change_once_and_a_correction_withdraws_it(either_api):
    api, cursor, sent = either_api, None, 200
    loads = {
        "old-step": changed(home(0, 330), 60, times=0.5),
        "away": left(home(1, 330), 198, 310),
        "new-step": changed(home(2, 330), 190, times=1.7),
    }
    post(api, {site: kwh[:sent] for site, kwh in loads.items()})

    def night(until=None):
        nonlocal cursor, sent
        if until:
            first = date.fromisoformat(day(sent))
            post(api, {site: kwh[sent:until] for site, kwh in loads.items()}, first)
            sent = until
        api.wait(api.call("POST", "/refresh"))
        api.wait_for_jobs()
        page = api.call("GET", "/changes", params={"kind": KIND} | ({"cursor": cursor} if cursor else {}))
        cursor = page["poll_cursor"]
        return sorted((item["site"], item["before"] or "", item["after"] or "") for item in page["items"])

    with Receiver() as receiver:
        set_address(api, ["site.use_changed"], url=receiver.url, secret="whsec_c2VjcmV0")
        api.train(KIND)
        assert night() == [("old-step", "", "lower")]
        assert night(205) == [("away", "", "vacant")]
        assert night(212) == [("new-step", "", "higher")]
        assert night(213) == night(300) == []
        vacant = api.call("GET", "/assignments", params={"kind": KIND, "assigned": "vacant"})["items"]
        assert [(row["site"], row["vacant_since"]) for row in vacant] == [("away", day(198))]
        assert night(314) == [("away", "vacant", "reoccupied")]
        assert dated(ask(api, "old-step")) == [(60, "lower")]
        post(api, {"old-step": home(0, 330)[:60] / 2})
        assert night() == [("old-step", "lower", "")]
        remove_addresses(api)
    messages = [json.loads(body)["data"] for _, _, body in receiver.requests]
    assert [(data["site"], data["change"], data["date"], data["withdrawn"]) for data in messages] == [
        ("away", "vacant", day(198), False),
        ("new-step", "higher", day(190), False),
        ("away", "reoccupied", day(310), False),
        ("old-step", "lower", day(60), True),
    ]
    for table in tables(api, "GET", "/assignments", params={"kind": KIND}):
        assert table["status"].to_list() == ["occupied"] * 3


def test_a_weak_step_is_listed_but_not_told_and_corrected_weather_is_not_hidden(api):
    cold = np.r_[np.full(60, 16.0), np.full(140, 4.0)] + np.random.default_rng(0).normal(0, 1, 200)
    post_weather(api, 200, np.full(200, 10.0))
    post(api, {"heated": home(0, 200) + (14 - cold[:, None]).clip(0) / 24})
    post(api, {"weak": changed(home(1, 200), 175, times=1.23)})
    api.train(KIND)
    assert dated(ask(api, "heated")) == [(60, "higher")]
    assert [(item["change"], item["confirmed"]) for item in ask(api, "weak")["items"]] == [("higher", False)]
    assert [item["site"] for item in api.call("GET", "/changes")["items"]] == ["heated"]
    post_weather(api, 200, cold)
    assert dated(ask(api, "heated")) == []
