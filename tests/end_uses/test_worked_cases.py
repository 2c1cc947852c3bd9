"""The computations of end uses, on cases small enough to work by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from service.analysis.end_uses.always_on import always_on_kw
from service.analysis.end_uses.charging import Steps, find_charging, fitted_weights
from service.analysis.end_uses.charging_sessions import POWERS, Sessions
from service.analysis.end_uses.load_features import load_features
from service.analysis.end_uses.solar import MiddayDips, follows_the_sun
from service.clock.calendar import Calendar
from service.end_uses.cars import usual_hours
from tests.end_uses.homes import SUN, car, plain


def test_always_on_is_the_lowest_hour_of_a_quiet_night():
    kwh = np.repeat([0.1, 0.2, 0.3, 0.4, 0.5, 0.01], 48).reshape(1, 6, 48)
    kwh[..., 20:30] = 0  # the sun
    usable = np.array([[True] * 5 + [False]])
    assert always_on_kw(kwh, usable) == pytest.approx([0.4])
    assert np.isnan(always_on_kw(kwh, usable & False)).all()


def test_a_session_has_its_whole_slots_and_shares_of_its_neighbours():
    power = 22
    kw = np.full((1, 24), 0.3)
    kw[0, 9:14] += POWERS[power] * np.array([0.5, 1, 1, 1, 0.25])
    session = Sessions.of(kw, 0.3).at(power)
    assert np.ravel([session.first, session.end, session.match, session.slots]) == pytest.approx(
        [10, 13, 1, 3.75]
    )


def test_the_weights_are_those_of_todays_features():
    assert fitted_weights().features.tolist() == list(Steps(plain()[:28], 0.2).named_features)


def test_a_boiler_on_a_timer_is_no_car():
    hours = np.random.default_rng(0).normal(2.5, 0.4, (120, 1))
    boiler = 3.6 * np.diff((np.arange(25) - 1).clip(0, hours))
    assert find_charging(plain()[:120] + boiler, 0.2).probability < 0.5
    assert find_charging((plain() + car())[:120] + boiler, 0.2).power_kw == pytest.approx(7.2, rel=0.1)


def test_the_expected_share_of_cars_scales_the_odds():
    kw = (plain() + car() * (np.arange(400) < 6)[:, None])[:60]
    usual, rare = (find_charging(kw, 0.2, share).probability for share in (0.2, 0.1))
    assert (rare / (1 - rare)) / (usual / (1 - usual)) == pytest.approx((1 / 9) / (1 / 4))


@given(arrays(np.float32, (21, 24), elements=st.floats(0, 500, width=32)), st.integers(0, 20))
def test_any_load_gets_a_probability_and_no_more_charging_than_it_used(kw, missing):
    assert not np.isinf(list(load_features(kw, np.arange(21) % 7 > 4, np.arange(21.0)).values())).any()
    kw[missing] = np.nan
    charging = find_charging(kw, 0.0)
    assert 0 < charging.probability < 1
    assert 0 <= charging.kwh.sum() <= np.nansum(kw) / 0.9


@pytest.mark.parametrize(
    ("by_hour", "hours"),
    [({23: 2, 0: 2, 1: 1, 12: 1}, [23, 0]), ({18: 1, 19: 1, 20: 1, 21: 1}, [18, 19, 20])],
)
def test_usual_hours_hold_two_thirds(by_hour, hours):
    assert usual_hours(np.array([by_hour.get(hour, 0.0) for hour in range(24)])) == hours


@pytest.mark.parametrize(
    ("imported", "has_panels"),
    [
        (plain() - SUN, True),
        (plain() - SUN * (np.arange(400) >= 370)[:, None], True),
        (plain() + 2 * (np.arange(24) != 12), False),
    ],
    ids=["panels", "panels since a month", "a heat pump that is locked out at noon"],
)
def test_midday_dips(imported, has_panels):
    (probability,) = MiddayDips.of(imported.clip(0)[None], np.ones((1, 400), bool)).probability()
    assert (probability > 0.5) == has_panels


def test_export_at_all_hours_is_not_solar():
    assert (follows_the_sun(SUN), follows_the_sun(plain()), follows_the_sun(SUN / 1000)) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize(
    ("calendar", "latitude"),
    [(Calendar("Australia/NSW"), -33.87), (Calendar("UTC", "CH"), 47.38), (Calendar(), None)],
)
def test_a_calendar_knows_its_latitude(calendar, latitude):
    assert calendar.latitude == pytest.approx(latitude, abs=0.01)
