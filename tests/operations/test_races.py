"""Two writers at once on PostgreSQL. One is stopped after each of its locks in turn, while the other runs.

That finds every deadlock between two statements without any luck. `make soak` tries all pairs.
"""

import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from datetime import date
from itertools import combinations_with_replacement, count

import polars as pl
import psycopg
import pytest
from sqlalchemy import delete, event, select

from service.errors import Conflict
from service.jobs import folding, lifecycle, training_requests
from service.jobs.broker import Lane
from service.outbound.webhooks import Topic
from service.settings import Settings
from service.simulator.appliances import simulate_appliances, simulate_monitored_homes
from service.store import addresses
from service.store.tables import answers, jobs, models
from tests.core.test_storage import series
from tests.faults.conftest import SOAK
from tests.operations.in_process import Api

FIRST_DAY = date(2024, 3, 1)
# Both neighbours take their weather from the site. One has a lower id, and one a higher.
SITE, EARLIER, LATER = "home-00001", "home-00000", "home-00002"
KNN = {"kind": "usage-classes", "appliance_type": "washing_machine", "activate": True}
KNN |= {"settings": {"classifier": "knn", "repeats": 1}}
OWN = {"kind": "appliance-groups", "site": SITE}
ONE_DAY = "channel=mains&start=2024-03-05&end=2024-03-06"
LOCKING = re.compile(r"^(INSERT|UPDATE|DELETE)|FOR (NO KEY |KEY )?(UPDATE|SHARE)")
WAITING = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
numbers = count(1)


def upload(api, path, table):
    api.post(path, content=table.write_csv(), headers={"Content-Type": "text/csv"}).raise_for_status()


def fill(api):
    """With all that can belong to the site."""
    api.load(28, FIRST_DAY, homes=20)
    cycles = simulate_appliances(20, FIRST_DAY, 56).cycles
    upload(api, "/appliances/cycles", cycles.with_columns(site="home-" + pl.col("site").str.tail(5)))
    power = simulate_monitored_homes(1, FIRST_DAY, 7).power
    upload(api, "/appliances/power", power.with_columns(site=pl.lit(SITE)))
    for path in (f"/sites/{EARLIER}", f"/sites/{LATER}", "/defaults"):
        api.patch(path, json={"weather_site": SITE}).raise_for_status()
    for request in ({"kind": "household-groups", "settings": {"clusters": 3}}, KNN, KNN, OWN):
        api.train(**request)
    with api.runtime.database.write() as connection:
        addresses.add(connection, 1, list(Topic), "nowhere", "")  # its lane is never served


@pytest.fixture(scope="module")
def restore(postgres, tmp_path_factory):
    """Gives the API, on a new copy of its filled database."""
    url, folder = postgres.new_database(), tmp_path_factory.mktemp("races")
    name, api = url.rpartition("/")[2], Api(Settings(data_dir=folder, database_url=url, secret_key="r" * 32))

    def copy(source, target):
        api.runtime.database.close()
        with psycopg.connect(postgres.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {target} WITH (FORCE)")
            connection.execute(f"CREATE DATABASE {target} TEMPLATE {source}")
        return api

    with api, closing(api.runtime.database):
        fill(api)
        copy(name, f"{name}_filled")
        yield lambda: copy(f"{name}_filled", name)


@pytest.fixture
def api(restore):
    return restore()


def forget_jobs(api):
    with api.runtime.database.write() as connection:
        connection.execute(delete(jobs))


def running(api, job):
    def run():
        lifecycle.run_next(api.runtime, Lane.TRAINING)
        return api.get(f"/jobs/{job['id']}")

    return run


def training(request):
    return lambda api: running(api, api.post("/models", json=request).json())


def activating(api, kind):
    model = api.get("/models", params={"kind": kind}).json()["items"][0]
    return lambda: api.post(f"/models/{model['id']}/activate")


def answering(api):
    with api.runtime.database.write() as connection:
        connection.execute(delete(answers))
    return lambda: api.get("/assignments?kind=household-groups")


def cancelling(api):
    job = api.post("/refresh?kind=usage-classes").json()
    return lambda: api.post(f"/jobs/{job['id']}/cancel")


def deleting_a_model(api):
    earlier = api.get("/models", params={"kind": KNN["kind"]}).json()["items"][1:]
    model_id = earlier[0]["id"] if earlier else api.train(**KNN | {"activate": False})
    return lambda: api.delete(f"/models/{model_id}")


def folding_the_tail(api):
    api.post("/readings", json=all_three(next(numbers))).raise_for_status()

    def fold():
        folding.fold_all(api.runtime.database)

    return fold


def cancelling_an_event(api):
    path = f"/demand-response/events/{next(numbers)}"
    api.put(path, json=cohort(0)).raise_for_status()
    return lambda: api.post(f"{path}/cancel")


def ending_a_call(api):
    job = api.get("/precinct", headers={"Prefer": "respond-async"}).json()
    lifecycle.run_next(api.runtime, Lane.TRAINING)  # its one part
    return running(api, job)


def retraining(api):
    def queue():
        with api.runtime.database.write() as connection:
            training_requests.queue_retraining(connection)

    return queue


def sending(method, path, body):
    return lambda api: lambda: api.request(method, path, json=body(next(numbers)))


def all_three(number, **more):
    return {"series": [series([1.0], number, site, **more) for site in (EARLIER, SITE, LATER)]}


def cohort(number):
    start = f"2099-01-01T{number % 24:02}:00:00Z"
    return {"start": start, "duration": "PT1H", "sites": [EARLIER, SITE], "control": [LATER]}


# Each gets ready, and gives the function that then writes.
WRITERS = {
    "erase": lambda api: lambda: api.delete(f"/sites/{SITE}"),
    "erase a neighbour": lambda api: lambda: api.delete(f"/sites/{LATER}"),
    "upload": sending("POST", "/readings", lambda n: all_three(48 * (30 + n))),
    "upload new channels": sending("POST", "/readings", lambda n: all_three(n, channel=f"plug {n}")),
    "fold": folding_the_tail,
    "delete readings": lambda api: lambda: api.delete(f"/sites/{SITE}/readings?{ONE_DAY}"),
    "describe a channel": sending("PUT", f"/sites/{SITE}/channels/lights", lambda n: {}),
    "describe an appliance": sending("PUT", f"/sites/{SITE}/appliances/iron", lambda n: {"type": f"t{n}"}),
    "describe a neighbour": sending("PATCH", f"/sites/{LATER}", lambda n: {"tags": [f"t{n}"]}),
    "describe sites": sending(
        "POST", "/sites", lambda n: [{"site": site, "rooms": n} for site in (EARLIER, SITE, LATER)]
    ),
    "change defaults": sending("PATCH", "/defaults", lambda n: {"country": ["AU", "NZ"][n % 2]}),
    "record an event": sending("PUT", "/demand-response/events/peak", cohort),
    "cancel an event": cancelling_an_event,
    "end a fleet call": ending_a_call,
    "store answers": answering,
    "ask for its training": sending("POST", "/models", lambda n: OWN),
    "train its model": training(OWN),
    "train each site": training({"kind": OWN["kind"]}),
    "train on its samples": training(KNN),
    "activate its model": lambda api: activating(api, OWN["kind"]),
    "activate the fleet's": lambda api: activating(api, KNN["kind"]),
    "delete a model": deleting_a_model,
    "schedule retraining": retraining,
    "cancel a refresh": cancelling,
}
PAIRS = [pair for pair in combinations_with_replacement(WRITERS, 2) if SOAK or pair[0] == "erase"]


class Stop:
    """Holds a writer after some of its locks. It then goes on, or is rolled back."""

    def __init__(self, locks, counted=LOCKING, *, goes_on=False):
        self.locks, self.counted, self.goes_on = locks, counted, goes_on
        self.reached, self.released = threading.Event(), threading.Event()

    def __call__(self, connection, cursor, statement, *_):
        if re.search(self.counted, statement) and not self.reached.is_set():
            self.locks -= 1
            if not self.locks:
                self.reached.set()
                self.released.wait()
                if not self.goes_on:
                    raise Conflict("Rolled back.")


@contextmanager
def listening(api, name, listener):
    event.listen(api.runtime.database.engine, name, listener)
    try:
        yield
    finally:
        event.remove(api.runtime.database.engine, name, listener)


def is_any_waiting(api):
    with api.runtime.database.read() as connection:
        return connection.exec_driver_sql(WAITING).first() is not None


def overlap(api, first, second, stop):
    """Runs `second` while `first` is stopped. That one goes on if the other waits for it."""
    forget_jobs(api)
    one, other = first(api), second(api)
    with listening(api, "after_cursor_execute", stop), ThreadPoolExecutor(2) as threads:
        leading = threads.submit(one)
        while not (stop.reached.wait(0.005) or leading.done()):
            pass
        stop.locks = -1
        following = threads.submit(other)
        while wait([following], 0.005).not_done:
            if is_any_waiting(api):
                stop.goes_on = True
                break
        stop.released.set()
    return leading, following


def race(api, first, second):
    """The outcomes of both, from the first lock of `first` that `second` waits for, or else from its end."""
    stop = Stop(locks := 1)
    outcomes = overlap(api, first, second, stop)
    while stop.reached.is_set() and not stop.goes_on:
        outcomes = overlap(api, first, second, stop := Stop(locks := locks + 1))
    return outcomes


def test_each_writer_succeeds_alone(api):
    for name, writer in reversed(WRITERS.items()):
        forget_jobs(api)
        if reply := writer(api)():
            assert (reply.is_success, '"failed"' in reply.text) == (True, False), (name, reply.text)


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_writers_wait_for_each_other_and_neither_breaks(api, first, second):
    errors = []
    with listening(api, "handle_error", lambda context: errors.append(context.sqlalchemy_exception)):
        outcomes = race(api, WRITERS[first], WRITERS[second])
    assert [str(error.orig) for error in errors if error] == []
    for outcome in outcomes:
        if not isinstance(outcome.exception(), Conflict) and (reply := outcome.result()):
            assert reply.status_code in (200, 202, 204, 404, 409), reply.text
            assert "internal-error" not in reply.text


@pytest.mark.parametrize("moment", ["FROM blocks", "INSERT INTO models"])
def test_new_occupants_do_not_inherit_a_model_that_is_in_training(api, moment):
    moving_in = sending("PATCH", f"/sites/{SITE}", lambda n: {"occupied_since": "2024-06-01"})
    _, moved = overlap(api, WRITERS["train its model"], moving_in, stop := Stop(1, moment, goes_on=True))
    api.run_jobs()
    assert (stop.reached.is_set(), moved.result().status_code) == (True, 200)
    assert api.get(f"/sites/{SITE}/appliance-groups").json()["code"] == "no-model"


def test_samples_that_are_stored_as_an_erasure_begins_are_erased_too(api):
    stop = Stop(1, "INSERT INTO model_sites")
    trained, _ = overlap(api, WRITERS["train on its samples"], WRITERS["erase"], stop)
    assert trained.result().json()["status"] == "succeeded"
    with api.runtime.database.read() as connection:
        holding = select(models.c.id).where(models.c.holds_samples, models.c.estimator.is_not(None))
        assert connection.scalars(holding).all() == []
