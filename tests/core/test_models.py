"""Versions, activation, stored answers, fan-out and signatures, shown on one kind."""

import io
import json
import time
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from sqlalchemy import select, update

from service.jobs.sweeper import SWEEP_SECONDS
from service.jobs.training_requests import retraining_job
from service.jobs.work import enqueue
from service.simulator.homes import simulate_homes
from service.simulator.offices import simulate_offices
from service.store import models as model_store
from service.store.tables import models, schedules
from tests.core.test_storage import send, series
from tests.faults.conftest import with_homes
from tests.servers import Service, eventually

KIND = "household-groups"
ANSWER = "/sites/home-00000/household-group"


def test_no_model_and_too_little_data_are_told_apart(either):
    api = with_homes(either)
    send(api, series([1.0, 2.0]))
    assert (api.get(ANSWER).status_code, api.get(ANSWER).json()["code"]) == (409, "no-model")
    api.train(KIND)
    refused = api.get("/sites/a/household-group")
    assert (refused.status_code, refused.json()["code"]) == (422, "insufficient-data")
    failed = api.wait(api.call("POST", "/models", json={"kind": KIND, "tag": "nobody"}))
    assert (failed["status"], failed["error_code"]) == ("failed", "insufficient-data")


def test_an_experiment_does_not_replace_production(either):
    api = with_homes(either)
    first = api.train(KIND)["model_id"]
    job = api.train(KIND, settings={"clusters": 2})
    experiment = job["model_id"]
    assert (job["result"]["active"], "settings differ" in job["result"]["reason"]) == (False, True)
    assert api.call("GET", ANSWER)["model_id"] == first
    assert api.call("GET", ANSWER, params={"model_id": experiment})["model_id"] == experiment
    again = api.train(KIND)["model_id"]
    assert api.call("GET", ANSWER)["model_id"] == again
    assert api.call("POST", f"/models/{first}/activate")["version"] == 1
    assert api.call("GET", ANSWER)["model_id"] == first


def test_a_stated_or_older_period_replaces_production_only_if_asked(embedded):
    api = with_homes(embedded)
    first = api.train(KIND)
    assert first["result"] == {"active": True}
    for period in ({"end": "2024-03-15"}, {"start": "2024-03-10"}):
        result = api.train(KIND, **period)["result"]
        assert (result["active"], "stated period" in result["reason"]) == (False, True)
    later = update(models).filter_by(id=first["model_id"])
    with embedded.database.write() as connection:
        connection.execute(later.values(trained_until=datetime(2024, 6, 1, tzinfo=UTC)))
    assert "the active model's on 2024-06-01" in api.train(KIND)["result"]["reason"]
    assert api.call("GET", ANSWER)["model_id"] == first["model_id"]

    with embedded.database.write() as connection:  # as a misdated reading once left it
        connection.execute(later.values(trained_until=datetime(2099, 1, 1, tzinfo=UTC)))
    assert api.train(KIND)["result"] == {"active": True}
    asked = api.train(KIND, end="2024-03-15", activate=True)
    assert api.call("GET", ANSWER)["model_id"] == asked["model_id"]


@pytest.mark.parametrize("cause", ["refit", "scheduled"])
def test_the_active_models_own_period_takes_over_when_it_is_repeated(embedded, cause):
    api = with_homes(embedded)
    model_id = api.train(KIND, start="2024-03-10")["model_id"]
    with embedded.database.write() as connection:
        tenant_id = connection.scalar(select(models.c.tenant_id).filter_by(id=model_id))
        version = model_store.get(connection, tenant_id, model_id)
        (job_id,) = enqueue(connection, retraining_job(version, **{cause: True}))
    assert api.wait(api.call("GET", f"/jobs/{job_id}"))["result"] == {"active": True}


def test_a_training_of_many_sites_says_why_their_models_stay_inactive(api):
    api.load(simulate_offices(2, date(2024, 3, 4), 28))
    assert api.train("occupancy-levels")["result"] == {"succeeded": 2}
    result = api.train("occupancy-levels", end="2024-03-30")["result"]
    assert (result["active"], "2 of the 2" in result["reason"]) == (False, True)


@pytest.mark.parametrize(
    "request_body",
    [{"kind": "tarot"}, {"kind": KIND, "settings": {"clustres": 3}}, {"kind": KIND, "site": "a"}],
    ids=["kind", "setting", "scope"],
)
def test_a_bad_request_queues_nothing(api, request_body):
    assert api.post("/models", json=request_body).status_code == 422
    assert api.call("GET", "/jobs")["items"] == []


def test_a_refresh_touches_only_what_changed(either):
    api = with_homes(either)
    api.train(KIND)
    eventually(lambda: all(job["finished_at"] for job in api.call("GET", "/jobs")["items"]))
    since, before = datetime.now(UTC).isoformat(), api.call("GET", ANSWER)
    assert api.wait(api.call("POST", "/refresh"))["result"] == {"answers": 0}
    send(api, series([0.1] * 40 + [3.0] * 8, offset=48 * 30, site="home-00000"))
    assert api.wait(api.call("POST", "/refresh"))["result"] == {"answers": 1}
    assert api.call("GET", ANSWER) != before
    changed = api.call("GET", "/assignments", params={"kind": KIND, "changed_since": since})["items"]
    assert [row["site"] for row in changed] == ["home-00000"]


def test_a_large_fleet_is_summarised_by_child_jobs(either):
    api = with_homes(either, 520, 14)
    job = api.train(KIND)
    children = api.call("GET", "/jobs", params={"parent_id": job["id"]})["items"]
    assert len(children) > 1
    assert {child["status"] for child in children} == {"succeeded"}
    assert len(api.call("GET", f"/assignments?kind={KIND}&limit=1000")["items"]) == 520


def test_a_model_records_how_far_it_saw(embedded):
    api = with_homes(embedded)
    job = api.train(KIND, end="2024-03-20T00:00:00Z")
    assert api.call("GET", f"/models/{job['model_id']}")["trained_until"] == "2024-03-20T00:00:00Z"


def test_given_readings_get_the_answer_of_stored_ones_and_are_not_stored(embedded):
    api = with_homes(embedded)
    api.train(KIND)
    home = simulate_homes(1, date(2024, 3, 1), 28)
    given = series(
        home.readings["value"].to_list(), site="guest", start=home.readings["timestamp"][0].isoformat()
    )
    request = {"series": [given], "timezone": home.sites[0]["timezone"]}
    (row,) = api.call("POST", f"/predictions/{KIND}", json=request)["items"]
    stored = api.call("GET", ANSWER)
    assert (row["group"], row["confidence"]) == (stored["group"], stored["confidence"])
    assert api.get("/sites/guest").status_code == 404


def test_an_altered_model_is_refused_and_training_mends_it(embedded):
    api = with_homes(embedded)
    model_id = api.train(KIND, activate=False)["model_id"]
    with embedded.database.write() as connection:
        connection.execute(update(models).where(models.c.id == model_id).values(parameters=b"altered"))
    assert api.get(ANSWER, params={"model_id": model_id}).json()["code"] == "model-signature"
    api.train(KIND)
    assert api.get(ANSWER).status_code == 200


def test_train_and_export_on_the_command_line(embedded, tmp_path):
    api = with_homes(embedded)
    trained = embedded.cli("train", KIND, "--set", "clusters=3", key=api.key)
    assert json.loads(trained.stdout)["status"] == "succeeded"
    assert (
        embedded.cli("export", KIND, "--refresh", "-o", tmp_path / "groups.parquet", key=api.key).returncode
        == 0
    )
    printed = pl.read_csv(io.StringIO(embedded.cli("export", KIND, key=api.key).stdout))
    assert printed["group"].equals(pl.read_parquet(tmp_path / "groups.parquet")["group"])
    assert (len(printed), printed["group"].n_unique()) == (30, 3)
    refused = embedded.cli("export", "load-shapes", key=api.key)
    assert (refused.returncode, "No load-shapes model" in refused.stderr) == (1, True)


def test_scheduled_retraining_runs_once_and_keeps_a_better_model(tmp_path, postgres):
    shared = {"database_url": postgres.new_database(), "secret_key": "shared", "retrain_every": "PT1H"}
    (tmp_path / "replica").mkdir()
    with Service(tmp_path, **shared) as service, Service(tmp_path / "replica", **shared):
        api = with_homes(service)
        model_id = api.train(KIND)["model_id"]
        with service.database.write() as connection:
            connection.execute(update(models).values(score=2.0))  # better than any retraining can be
            due = update(schedules).where(schedules.c.name == "retrain")
        eventually(lambda: _make_due(service, due))
        eventually(lambda: len(api.call("GET", "/models")["items"]) > 1)
        time.sleep(2 * SWEEP_SECONDS)
        assert [job["name"] for job in api.call("GET", "/jobs")["items"]].count("train") == 2
        assert api.call("GET", ANSWER)["model_id"] == model_id
        assert "the active model 2.00" in api.call("GET", "/jobs")["items"][0]["result"]["reason"]


def _make_due(service, schedule):
    with service.database.write() as connection:
        return connection.execute(schedule.values(last_run=datetime.now(UTC) - timedelta(hours=2))).rowcount
