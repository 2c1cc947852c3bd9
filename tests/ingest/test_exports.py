"""Files as utilities hand them out, and the public data sets, through the API."""

import pytest

from service.ingest.upload import read_cycles
from tests.ingest.files import read
from tests.real_data import real_data

SYDNEY = {"timezone": "Australia/Sydney"}
AMSTERDAM = {"timezone": "Europe/Amsterdam"}

# The file, its parameters, and for some channels or sums the number of intervals with a value and their kWh.
EXPORTS = [
    ("nem12-actual.csv", SYDNEY, {"E1": (48, 53.328), "consumption": (48, 53.328)}),
    ("nem12-mixed-intervals.csv", SYDNEY, {"E1": (48, 254), "E2": (48, 120), "import": (48, 374)}),
    ("nem12-solar.csv", SYDNEY, {"import": (8928, 270.738), "export": (8928, 589.172)}),
    ("nem12-quality.csv", SYDNEY, {"import": (48, 896.99)}),
    ("nem12-no-header.csv", SYDNEY, {"import": (5472, 68.108), "export": (3744, 48.402)}),
    ("green-button-one-day.xml", {}, {"import": (24, 50.663298)}),
    ("green-button-daily-four-channels.xml", {"timezone": "America/Denver"}, {"import": (2, 49.6 + 23.03)}),
    ("spain-hour-numbers.csv", {"timezone": "Europe/Madrid"}, {"import": (720, 472.931)}),
    ("enel-day-per-row.csv", {"timezone": "Europe/Rome", "unit": "kWh"}, {"import": (2880, 269.281)}),
    ("fluvius-registers.csv", {"timezone": "Europe/Brussels"}, {"import": (818, 18.192)}),
    (
        "dsmr-column-per-channel.csv",
        AMSTERDAM | {"unit": "kWh", "channel_units": "Gas=m3"},
        {"import": (8754, 1828.818 + 1914.313), "export": (8754, 651.104 + 1477.279)},
    ),
    (
        "homewizard-cumulative.csv",
        AMSTERDAM | {"measure": "register"},
        {"import": (2879, 855.816 + 500.611), "export": (2879, 284.979 + 576.139)},
    ),
]


def send(api, name, **options):
    body = real_data(f"exports/{name}").read_bytes()
    return api.call("POST", "/readings", content=body, params={"site": "home", **options})


@pytest.mark.parametrize(("name", "options", "expected"), EXPORTS, ids=[export[0] for export in EXPORTS])
def test_an_export_gives_its_totals(api, name, options, expected):
    first = send(api, name, **options)
    assert first["conflicts"] == 0
    for channel, (count, kwh) in expected.items():
        values = api.call("GET", "/sites/home/readings", params={"channel": channel})["values"]
        values = [value for value in values if value is not None]
        assert (len(values), sum(values)) == (count, pytest.approx(kwh, abs=5e-4))
    assert send(api, name, **options)["unchanged"] == first["inserted"]


@pytest.mark.parametrize(
    ("name", "options", "start"),
    [
        ("nem12-actual.csv", SYDNEY, "2004-01-31T14:00"),
        ("green-button-one-day.xml", {}, "2019-10-03T07:00"),
        ("spain-hour-numbers.csv", {"timezone": "Europe/Madrid"}, "2020-02-17T23:00"),
    ],
)
def test_an_exports_first_instant(api, name, options, start):
    send(api, name, **options)
    assert api.call("GET", "/sites/home/readings")["start"].startswith(start)


def test_quality_differs_within_a_nem12_day(api):
    send(api, "nem12-quality.csv")
    assert api.call("GET", "/sites/home/readings")["estimated"] == [1] * 20 + [0] * 4 + [1] * 24


def test_charging_sessions_without_an_end_are_missing():
    batch = read(real_data("appliances/ev-norway/cycles.parquet").read_bytes(), read_cycles)
    assert (len(batch.readings), batch.missing, batch.channels.height) == (35_377 - 38, 38, 267)


def test_occupants_beside_energy_are_persons():
    batch = read(real_data("offices/robod/readings.parquet").read_bytes(), unit="kWh")
    assert dict(batch.channels.select("channel", "unit").rows()).items() >= {
        ("occupants", "persons"),
        ("lighting", "kWh"),
    }
