"""Offices that a test draws by hand: hourly arrays[day, hour] that start on a Monday, in UTC."""

import numpy as np
import pytest


@pytest.fixture
def post_office(api):
    def post(site="office", *, start="2024-01-01", fields=None, **channels):
        api.call("PUT", f"/sites/{site}", json={"timezone": "UTC", "kind": "office", **(fields or {})})
        units = {"water": "m3", "occupants": "persons", "entries": "persons", "exits": "persons"}
        series = [
            {
                "site": site,
                "channel": channel,
                "start": f"{start}T00:00:00Z",
                "resolution": "PT1H",
                "unit": units.get(channel, "kWh"),
                "values": [None if np.isnan(value) else float(value) for value in np.ravel(values)],
            }
            for channel, values in channels.items()
        ]
        api.call("POST", "/readings", json={"series": series})

    return post
