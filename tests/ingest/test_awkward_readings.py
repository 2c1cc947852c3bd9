"""Kinds of fault that are common in meter data, each through the API."""

from datetime import date, timedelta

import pytest

from service.simulator.homes import simulate_homes
from tests.ingest.files import lines

MADRID = {"site": "home", "unit": "kWh", "timezone": "Europe/Madrid"}
IN_UTC = MADRID | {"timezone": "UTC"}


def table(*rows, header="timestamp,value"):
    return lines(header, *rows)


def send(api, body, **options):
    return api.call("POST", "/readings", content=body, params=options)


def send_series(api, values, start="2024-01-13T00:00Z", resolution="PT15M", **fields):
    series = {"site": "home", "start": start, "resolution": resolution, "unit": "kWh", "values": values}
    return api.call("POST", "/readings", json={"series": [series | fields]})


def refusal(api, body, **options):
    response = api.post("/readings", content=body, params=options)
    assert response.status_code == 422
    assert api.call("GET", "/sites")["items"] == []
    return response.json()["detail"]


def values(api, site="home", **query):
    return api.call("GET", f"/sites/{site}/readings", params=query)["values"]


def hourly(*cells, day="2024-01-13"):
    return table(*(f"{day} {hour:02}:00,{cell}" for hour, cell in enumerate(cells)))


def test_a_day_of_25_hours(api):
    send_series(api, [1] * 25, "2024-10-27T00:00+02:00", "PT1H")
    api.call("PATCH", "/sites/home", json={"timezone": "Europe/Madrid"})
    assert values(api, resolution="P1D") == [25]


def test_the_autumn_hour_twice_and_in_order(api):
    send(api, table(*(f"2024-10-27 0{hour}:00,{n}" for n, hour in enumerate([1, 2, 2, 3]))), **MADRID)
    assert values(api, start="2024-10-27T00:00Z", end="2024-10-27T02:00Z") == [1, 2]


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
def test_a_local_time_that_is_no_single_instant(api, day):
    detail = refusal(api, hourly(1, 1, 1, 1, day=day), **MADRID)
    assert detail.startswith("Row 4:")
    assert "stamp_timezone" in detail


@pytest.mark.parametrize("stamp", ["2024-01-14 00:00", "2024-01-13 24:00"])
def test_an_end_at_midnight_closes_the_day(api, stamp):
    send(api, table(f"{stamp},2"), stamp="end", resolution="PT15M", **MADRID)
    assert values(api, start="2024-01-13", end="2024-01-15", resolution="P1D") == [2, None]


def test_a_gap_is_not_a_long_reading(api):
    send(api, table("2024-01-13 00:00,1", "2024-01-13 00:15,2", "2024-01-13 01:00,3"), **MADRID)
    assert values(api) == [1, 2, None, None, 3]


@pytest.mark.parametrize(("value", "unit"), [(4, "kW"), (1000, "Wh"), (0.001, "MWh")])
def test_one_kilowatt_hour(api, value, unit):
    send_series(api, [value], unit=unit)
    assert values(api) == [1]
    assert sum(values(api, resolution="PT5M")) == pytest.approx(1)


def test_a_unit_is_never_guessed(api):
    assert "unit" in refusal(api, hourly(1, 2), site="home", timezone="UTC")


def test_the_same_batch_twice(api):
    first, second = (send(api, hourly(1, 2, 3), **MADRID) for _ in range(2))
    assert (first["inserted"], second["inserted"], second["unchanged"], second["corrected"]) == (3, 0, 3, 0)


@pytest.mark.parametrize("measure", ["interval", "register"])
def test_days_out_of_order(api, measure):
    for site, days in {"ordered": (1, 2, 3), "unordered": (1, 3, 2)}.items():
        for day in days:
            body = hourly(*range(24 * day, 24 * day + 24), day=f"2024-01-0{day}")
            send(api, body, measure=measure, **MADRID | {"site": site})
    assert values(api, "unordered") == values(api, "ordered")
    assert values(api, "ordered") == ([1] * 71 if measure == "register" else list(range(24, 96)))


@pytest.mark.parametrize(("again", "conflicts"), [(1, 0), (5, 1)])
def test_a_stamp_twice(api, again, conflicts):
    reply = send(api, hourly(1, 2) + f"2024-01-13 00:00,{again}\n", **MADRID)
    assert (reply["inserted"], reply["conflicts"], values(api)) == (2, conflicts, [again, 2])


def test_actual_values_replace_estimates_for_good(api):
    send_series(api, [1] * 96, quality="estimated")
    assert values(api) == [1] * 96
    assert send_series(api, [2] * 96, quality="actual")["corrected"] == 96
    assert send_series(api, [1] * 96, quality="estimated")["corrected"] == 0
    assert values(api) == [2] * 96


def test_a_change_of_resolution(api):
    minutes = [*range(0, 720, 30), *range(720, 1440, 5)]
    rows = [f"2024-01-13 {at // 60:02}:{at % 60:02},{6 if at < 720 else 1}" for at in minutes]
    send(api, table(*rows), **MADRID)
    assert values(api) == [6] * 48
    assert values(api, resolution="PT5M") == pytest.approx([1] * 288)


def test_a_registers_step_belongs_to_the_hour_that_it_spans(api):
    send(api, table("2024-01-13 08:00:13,100", "2024-01-13 09:00:13,101"), measure="register", **IN_UTC)
    eight, nine = values(api, start="2024-01-13T08:00Z", end="2024-01-13T10:00Z", resolution="PT1H")
    assert (eight, nine or 0) == pytest.approx((1, 0), abs=0.01)


@pytest.mark.parametrize(
    ("reads", "options", "used"),
    [
        pytest.param([3.737, 0, 3.746], {}, [0.0045, 0.0045], id="dropout"),
        pytest.param([999.8, 0.3], {"rollover": 1000}, [0.5], id="rollover"),
        pytest.param([439.534, 0.718, 0.9, 1.1], {}, [None, 0.182, 0.2], id="reset"),
    ],
)
@pytest.mark.parametrize("one_by_one", [False, True])
def test_registers(api, reads, options, used, one_by_one):
    rows = hourly(*reads).splitlines()[1:]
    for body in map(table, reversed(rows)) if one_by_one else [table(*rows)]:
        send(api, body, measure="register", **IN_UTC, **options)
    window = {"start": "2024-01-13T00:00Z", "end": f"2024-01-13T0{len(used)}:00Z", "resolution": "PT1H"}
    assert values(api, **window) == pytest.approx(used)


def test_an_error_code(api):
    assert send(api, hourly(0.2, 4294967.295, 0.3), **MADRID)["flagged"] == 1
    assert (values(api), values(api, raw=True)) == ([0.2, None, 0.3], [0.2, 4294967.295, 0.3])
    assert values(api, resolution="P1D") == [0.5]


def test_words_for_a_gap(api):
    assert send(api, hourly(1, "", "Null", "NaN", "unavailable", 2), **MADRID)["missing"] == 4
    assert values(api) == [1, None, None, None, None, 2]


def test_import_and_export_at_one_stamp(api):
    body = table(
        "2024-01-13 00:00,import,0.5", "2024-01-13 00:00,export,0.2", header="timestamp,channel,value"
    )
    send(api, body, resolution="PT30M", **MADRID)
    assert (values(api), values(api, channel="export")) == ([0.5], [0.2])


def test_a_header_in_another_case_is_the_same_channel(api):
    for header in ("time,Import,Export", "TIME,IMPORT,EXPORT"):
        reply = send(api, table("2024-01-13 00:00,0.5,0.2", header=header), resolution="PT30M", **MADRID)
    assert (reply["unchanged"], values(api)) == (2, [0.5])


def test_a_signed_net_channel_is_split(api):
    send_series(api, [0.5, -2, 1], channel="net")
    assert (values(api, channel="import"), values(api, channel="export")) == ([0.5, 0, 1], [0, 2, 0])


@pytest.fixture(scope="module")
def profiled(embedded):
    """A service with a library of load shapes."""
    with embedded.client() as api:
        api.load(simulate_homes(20, date(2024, 1, 1), 28))
        api.train("load-shapes")
        yield api


def shapes(api, site, first, days, **channels):
    """The answer for a new site in Madrid that sends these half-hourly channels from a local midnight."""
    for channel, cells in channels.items():
        send_series(api, cells, str(first), "PT30M", site=site, channel=channel, timezone="Europe/Madrid")
    window = {"start": first, "end": first + timedelta(days)}
    return api.call("GET", f"/sites/{site}/load-shapes", params=window)


EVENING_PEAK = [0.2] * 36 + [1.5] * 6 + [0.2] * 6
SUN = [0] * 18 + [2] * 14 + [0] * 16
NET = [used - made for used, made in zip(EVENING_PEAK, SUN, strict=True)]
JUNE = date(2024, 6, 3)


def test_a_long_day_has_the_shape_of_its_clock(profiled):
    days = shapes(profiled, "long", date(2024, 10, 26), 2, mains=[*EVENING_PEAK, 0.2, 0.2, *EVENING_PEAK])[
        "days"
    ]
    assert days[0]["shape"] == days[1]["shape"] is not None


def test_a_solar_home_is_profiled_on_its_use(profiled):
    flows = {"import": [max(kwh, 0) for kwh in NET], "export": [max(-kwh, 0) for kwh in NET], "solar": SUN}
    solar = shapes(profiled, "solar", JUNE, 1, **flows)
    assert solar["basis"] == "import+generation-export"
    assert solar["days"] == shapes(profiled, "plain", JUNE, 1, mains=EVENING_PEAK)["days"]


def test_a_net_day_below_zero_has_the_shape_of_its_import(profiled):
    net = shapes(profiled, "net", JUNE, 1, net=NET)
    assert (sum(NET) < 0, net["basis"], net["days"][0]["reason"]) == (True, "import", None)
    assert net["days"] == shapes(profiled, "drawn", JUNE, 1, mains=[max(kwh, 0) for kwh in NET])["days"]


def test_days_of_zeros_or_noise_are_inactive(profiled):
    days = shapes(profiled, "away", JUNE, 3, mains=EVENING_PEAK + [0] * 48 + [0.002, -0.002] * 24)["days"]
    assert [(day["shape"], day["reason"]) for day in days[1:]] == [(None, "inactive")] * 2


def test_an_idle_appliance_is_normal(api):
    body = table(*(f"2024-01-13T{at // 60:02}:{at % 60:02}Z,0" for at in range(1440)))
    reply = api.call(
        "POST", "/appliances/power", content=body, params={"site": "home", "appliance": "washer"}
    )
    assert (reply["inserted"], reply["flagged"]) == (1440, 0)
    assert api.call("GET", "/sites/home/appliances/washer/cycles")["items"] == []


def test_the_order_of_day_and_month(api):
    assert "date_order" in refusal(api, hourly(1, 2, day="03/04/2024"), **IN_UTC)
    send(api, hourly(1, 2, day="03/04/2024") + "13/04/2024 00:00,3\n", **IN_UTC)
    assert api.call("GET", "/sites/home/readings")["start"].startswith("2024-04-03")


def test_ids_are_text(api):
    body = table("007,2024-01-13T00:00Z,1", "7,2024-01-13T00:00Z,2", header="site,timestamp,value")
    send(api, body, unit="kWh", resolution="PT30M")
    assert (values(api, "007"), values(api, "7")) == ([1], [2])


def test_a_dry_run_shows_the_reading_and_stores_nothing(api):
    reply = send(api, "Datum;Zeit;Wh\n13.01.2024;00:00;1,5\n13.01.2024;00:15;2", dry_run=True, **MADRID)
    assert reply["read_as"].items() >= {"date_order": "dmy", "decimal": "comma", "time": "Zeit"}.items()
    assert (reply["preview"]["rows"][0]["value"], api.call("GET", "/sites")["items"]) == (0.0015, [])


@pytest.mark.parametrize(
    "content_type", ["application/x-www-form-urlencoded", "application/octet-stream", None]
)
def test_any_label_on_the_body_and_the_docs_pages_form(api, content_type):
    body = hourly(1, 2)
    request = {"content": body, "headers": {"Content-Type": content_type}}
    api.call("POST", "/readings", params=MADRID, **(request if content_type else {"files": {"file": body}}))
    assert values(api) == [1, 2]
