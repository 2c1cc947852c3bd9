"""Small ways of putting homes in and getting answers out."""

from datetime import date

import numpy as np

START = date(2025, 1, 13)


def trained(api, kind, **request):
    return api.call("GET", f"/models/{api.train(kind, **request)['model_id']}")


def answers(api, kind, sites, **query):
    items = api.call("POST", f"/predictions/{kind}", json={"sites": list(sites), **query})["items"]
    return {item["site"]: item for item in items}


def post_days(
    api, site, values, start="2025-01-13T00:00:00Z", resolution="PT1H", channel="mains", unit="kWh"
):
    listed = [None if np.isnan(value) else value for value in np.ravel(values).astype(float).tolist()]
    series = {"site": site, "channel": channel, "start": start, "resolution": resolution, "unit": unit}
    api.call("POST", "/readings", json={"series": [series | {"values": listed}]})


def peaking(hour, days, slots=24, seed=0):
    """kWh[day, slot] of a home with one peak."""
    hours = (np.arange(slots) + 0.5) * 24 / slots
    day = (0.2 + 1.5 * np.exp(-0.5 * (hours - hour - 0.5) ** 2)) * 24 / slots
    return (day * np.random.default_rng(seed).uniform(0.9, 1.1, (days, slots))).round(4)


def refusal(response):
    return response.status_code, response.json()["code"]


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]
