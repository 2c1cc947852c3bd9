"""100,000 meters with 90 days: load, train, three nights with a live feed, and every fleet call."""

from datetime import datetime, time

import psycopg

from benchmarks import fleets
from benchmarks.harness import figure, peak_gigabytes, scaled, timed
from benchmarks.ingest import bytes_stored
from service.jobs.folding import fold_all
from service.tariffs.tariff import TIME_OF_USE
from tests import servers

METERS_A_REQUEST = 10_000


def live_day_and_night(fleet, api, number):
    """Every half hour comes live, and the whole day once more in the night's file."""
    day, live = fleets.further_day(number), 0
    for slot in range(day.start, day.stop):
        bodies = list(fleet.bodies(slice(slot, slot + 1), METERS_A_REQUEST))
        live += timed(lambda: [fleets.send(api, body) for body in bodies])[0]  # noqa: B023
    folding, _ = timed(lambda: fold_all(api.service.database))
    upload, refresh, export = seconds = fleets.night(api, list(fleet.bodies(day)))
    print(
        f"Night {number + 1}: {seconds.sum():.0f} s",
        f"(upload {upload:.1f}, refresh {refresh:.1f}, export {export:.1f}).",
        f"A live round took {live / fleets.SLOTS:.2f} s, and folding {folding:.1f} s",
        flush=True,
    )


def fleet_calls(api, site):
    def timed_call(method, path, **request):
        seconds, reply = timed(lambda: api.call(method, path, **request))
        figure(f"{method} {path}", seconds, "s")
        return reply

    for path in ("/precinct", "/forecast", "/quality/summary", "/quality?sort=coverage&limit=1000"):
        timed_call("GET", path)
    api.call("PUT", "/tariffs/new", json=TIME_OF_USE)
    for path in ("/segments", "/peaks", "/tariffs/new/costs", f"/sites/{site}/peers"):
        timed_call("GET", path)
    window = {"start": datetime.combine(fleets.further_date(2), time(17)).isoformat(), "duration": "PT2H"}
    wanted = {"count": scaled(10_000, 20), "control_share": 0.2}
    cohort = timed_call("POST", "/demand-response/targets", json=window | wanted)
    members = {group: [target["site"] for target in cohort[group]] for group in ("sites", "control")}
    api.call("PUT", "/demand-response/events/peak", json=window | members)
    timed_call("GET", "/demand-response/events/peak/measurement")
    timed_call("GET", "/demand-response/season")


def main():
    fleet = fleets.Fleet(scaled(100_000, 200))
    with servers.Postgres() as postgres, fleets.two_workers(postgres) as service:
        api = service.client()
        figure(f"Loading {fleets.DAYS} days of {len(fleet.sites):,} meters", *fleet.load(api), "s")
        figure("Training four kinds, and their first refresh", timed(lambda: fleets.train(api))[0], "s")
        for number in range(3):
            live_day_and_night(fleet, api, number)
        fleet_calls(api, fleet.sites[0]["site"])
        figure("The API's memory", peak_gigabytes(service.process.pid), "GB", at_most=2)
        workers = max(peak_gigabytes(worker.process.pid) for worker in service.workers)
        figure("A worker's memory", workers, "GB", at_most=2)
        with psycopg.connect(service.settings["database_url"]) as sql:
            whole = sql.execute("SELECT pg_database_size(current_database())").fetchone()[0]
            print(f"Readings take {bytes_stored(sql) / 2**20:.0f} MB, of {whole / 2**20:.0f} MB in all")
