"""The loader works on a batch as arrays. No site's days may depend on the others in it."""

import gc
import weakref
from dataclasses import fields
from datetime import date
from itertools import repeat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.clock.local_time import instant
from service.clock.units import HOUR
from service.clock.windows import Window
from service.models.stored_quality import fleet_reports
from service.readings.batch_source import BatchSource
from service.readings.channel_sums import members
from service.readings.extents import SiteExtents, clocks_of
from service.readings.loader import load_days
from service.readings.source import Reach, Source
from service.readings.wiring import Wiring
from service.store import keys
from service.store.channels import Channel
from service.store.sites import Selection, Site
from tests.core.test_storage import send, series

WIRINGS = [["mains"], ["import", "export", "generation"], ["net"], ["import_t1", "import_t2"]]


def messy_values(random, name, turn):
    values = random.gamma(1, 0.3, 48 * 12).round(3) - 0.2 * (name == "net")
    values[(first := random.integers(len(values))) : first + random.choice([0, 10, 100])] = 0
    values[random.integers(len(values))] = random.choice([1, 9999, 4294967.295])
    for first in [0, len(values) - 2, *random.integers(len(values), size=4)]:
        values[first : first + random.choice([0, 1, 3, 30])] = np.nan
    if turn is not None:
        values[np.arange(len(values)) // 24 % 2 == turn] = np.nan
    return values


@pytest.fixture(scope="module")
def source(embedded):
    api, random = embedded.client(), np.random.default_rng(0)
    for number in range(24):
        api.call("PUT", f"/sites/s{number}", json={"timezone": ["UTC", "America/Denver"][number % 5 == 0]})
        for place, name in enumerate(WIRINGS[number % 4]):
            values = messy_values(
                random, name, place if name.startswith("import_") and number % 8 > 3 else None
            )
            is_register = number % 3 == 0 and name != "net"
            if is_register:
                values = np.where(values < 100, np.nancumsum(values * (values < 100)).round(3) + 500, np.nan)
            sent = series(np.where(np.isnan(values), None, values).tolist(), site=f"s{number}", channel=name)
            api.call("PUT", f"/sites/s{number}/channels/{name}", json={})
            send(api, sent, measure="register" if is_register else "interval")
            if number % 7 == 1 and not is_register:
                send(api, sent | {"resolution": "PT6H", "values": [3, 5, 4] * 9}, measure="interval")
    with embedded.database.read() as connection:
        return Source(embedded.database, keys.tenant_id(connection, api.tenant))


@pytest.mark.parametrize("quantity", ["consumption", "net", "export"])
@pytest.mark.parametrize("window", [Window(default_days=9), Window(date(2024, 3, 3), date(2024, 3, 12))])
def test_a_site_has_the_same_days_alone_in_a_batch_and_from_a_kept_batch(source, quantity, window):
    sites = source.sites(Selection())
    together = load_days(source, sites, window, quantity)
    kept = load_days(BatchSource(source, sites), sites, window, quantity)
    assert len(np.unique(together.state)) >= 3
    for row, site in enumerate(sites):
        alone = load_days(source, [site], window, quantity)
        for field in fields(alone):
            expected, *others = (
                getattr(days, field.name)[at] for days, at in ((alone, 0), (together, row), (kept, row))
            )
            for other in others:
                np.testing.assert_array_equal(
                    other[len(other) - len(expected) :] if np.ndim(other) else other, expected
                )


DAYS = st.dates(date(2024, 1, 1), date(2024, 4, 30))
MOMENTS = st.integers(0, 120 * 24).map(lambda hours: instant(date(2024, 1, 1)) + hours * HOUR)
ZONES = st.sampled_from(["UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago", "America/Denver"])


@given(
    st.lists(st.tuples(ZONES, st.none() | DAYS, st.none() | st.lists(MOMENTS, min_size=2, max_size=2))),
    st.builds(
        Window,
        st.none() | st.just(date(2023, 12, 30)),
        st.none() | DAYS,
        st.integers(1, 40),
        st.booleans(),
        st.booleans(),
    ),
    DAYS,
)
def test_a_batchs_windows_are_those_of_its_sites_one_by_one(described, window, present):
    sites = [Site(row, "", zone, occupied_since=since) for row, (zone, since, _) in enumerate(described)]
    channels = [[Channel(site.id, site.id, "readings", "mains", "import")] for site in sites]
    extents = {row: tuple(sorted(ends)) for row, (*_, ends) in enumerate(described) if ends}
    reach = Reach(extents, {"readings": present})
    spans = SiteExtents(clocks_of(sites), Wiring.of(channels), reach).spans(window)
    assert list(map(tuple, spans.T)) == list(map(reach.span, repeat(window), sites, channels))


def test_rules_run_once_for_each_wiring():
    by_site = [
        [
            Channel(10 * site + place, site, "readings", name, name, unit="kWh")
            for place, name in enumerate(names)
        ]
        for site, names in enumerate([["export", "import"], ["import"], [], ["export", "import"]] * 50)
    ]
    asked = []

    def imports(channels):
        asked.append([channel.name for channel in channels])
        return members(channels, "import")

    chosen = Wiring.of(by_site).chosen(imports)
    assert asked == [["export", "import"], ["import"], []]
    assert (chosen.ids[:4].tolist(), chosen.site_of[:4].tolist()) == ([1, 10, 31, 41], [0, 1, 3, 4])


def test_a_batchs_readings_are_freed_without_the_garbage_collector(source):
    """Workers collect rarely, so a cycle would keep the readings of dozens of batches."""
    sites = source.sites(Selection())
    gc.disable()
    try:
        batch = BatchSource(source, sites)
        fleet_reports(batch, sites, Window(default_days=9))
        values = weakref.ref(batch._recent[1].value)
        assert len(values())
        del batch
        assert values() is None
    finally:
        gc.enable()
