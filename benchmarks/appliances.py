"""Cycle detection against pandas, the map against MiniSom, and a fleet the size of the published one."""

import tempfile
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
from minisom import MiniSom

from benchmarks.harness import compare, figure, peak_gigabytes, scaled, timed
from service.analysis.appliances.appliance_types import ApplianceType
from service.analysis.appliances.cycles import cycles_in_power
from service.analysis.appliances.statuses import distinct
from service.analysis.clustering.som import Sheet, best_neurons, train_map
from service.simulator.appliances import simulate_appliances, simulate_monitored_homes
from tests import servers
from tests.real_data import SHARED

START = date(2025, 1, 1)
PIECE = 2_000  # appliances in an upload


def power_of(data_set, site, days):
    """A real home where the public data is at hand, and otherwise a simulated one."""
    real = SHARED / "data/appliances" / data_set / "power.parquet"
    if real.exists():
        return pl.read_parquet(real).filter(site=site), site
    return simulate_monitored_homes(1, START, days).power, "simulated"


def pandas_cycles(watts, rules):
    """The same rules, as one would write them in pandas."""
    samples = watts.rename_axis("start").reset_index(name="watts")
    step = samples["start"].diff().shift(-1)
    samples["held"] = step.mask(step > rules.longest_gap).ffill()
    samples["end"] = samples["start"] + samples["held"]
    samples["kwh"] = samples["watts"] * samples["held"].dt.total_seconds() / 3.6e6
    standby = watts.resample("20min").max().resample("D").quantile(0.1)
    threshold = (standby.where(standby <= rules.highest_standby_w, 0) * 1.25 + 5).clip(
        lower=rules.threshold_w
    )
    samples["energy"] = samples["kwh"].cumsum()
    running = samples[samples["watts"] > samples["start"].dt.floor("D").map(threshold)]
    cycles = running.groupby((running["start"] - running["end"].shift() > rules.longest_pause).cumsum()).agg(
        start=("start", "first"),
        end=("end", "last"),
        run=("held", "sum"),
        first_kwh=("kwh", "first"),
        opening=("energy", "first"),
        closing=("energy", "last"),
    )
    cycles["kwh"] = cycles["closing"] - cycles["opening"] + cycles["first_kwh"]
    return cycles[(cycles["run"] >= rules.shortest_run) & (cycles["kwh"] >= rules.least_energy_kwh)]


def detection():
    power, name = power_of("refit", "refit_2", 900)
    plug = power.filter(appliance="dishwasher").sort("timestamp").head(scaled(1_400_000, 20_000))
    time, watts = plug["timestamp"].dt.epoch("ms").to_numpy(), plug["value"].to_numpy()
    series, rules = pd.Series(watts, pd.to_datetime(time, unit="ms")), ApplianceType.named("dishwasher")
    ours, (cycles, _) = timed(lambda: cycles_in_power(time, watts, rules), 9)
    theirs, expected = timed(lambda: pandas_cycles(series, rules), 9)
    assert np.allclose(cycles.energy_kwh, expected["kwh"])
    compare(f"Cycles in {len(time):,} samples ({name})", ours, "pandas", theirs, goal=10)


def status_map():
    power, name = power_of("ukdale", "ukdale_1", 30)
    statuses = power.pivot("appliance", index="timestamp", values="value").drop("timestamp").to_numpy() > 10

    def ours():
        rows, _, counts = distinct(statuses)
        return train_map(rows, counts, Sheet())

    def theirs():
        peer = MiniSom(40, 40, statuses.shape[1], topology="hexagonal", random_seed=0)
        peer.train_random(statuses.astype(float), scaled(30_000))
        return peer.get_weights().reshape(1600, -1)

    (our_time, neurons), (their_time, peer_neurons) = timed(ours, 3), timed(theirs)
    compare(f"Map of {len(statuses):,} minutes ({name})", our_time, "MiniSom", their_time, goal=10)
    error, peer_error = (best_neurons(statuses, one)[1].mean() for one in (neurons, peer_neurons))
    figure("Quantisation error, against MiniSom's", error, at_most=peer_error)
    figure("Distinct statuses", len(distinct(statuses)[0]), at_most=2000)


def whole_fleet():
    """40,000 appliances with the studies, then 100,000 of one type, which needs more memory than three."""
    with tempfile.TemporaryDirectory() as folder, servers.Service(folder) as service, service.client() as api:
        loaded = cycles = loading = 0
        for size, studies in ((scaled(40_000, 50), True), (scaled(100_000, 100), False)):
            for first in range(loaded, size, PIECE):
                piece = simulate_appliances(min(PIECE, size - first), START, 365, first=first)
                loading += timed(lambda piece=piece: api.load(piece))[0]
                cycles += len(piece.cycles)
            loaded = size
            request = {
                "appliance_type": "washing_machine",
                "settings": {"studies": studies},
                "activate": False,
            }
            seconds, job = timed(lambda request=request: api.train("usage-classes", **request))
            figure(f"Loading {size:,} simulated appliances, {cycles:,} cycles", loading, "s")
            figure(f"Training on them, {'with' if studies else 'without'} the studies", seconds, "s")
            report = api.call("GET", f"/models/{job['model_id']}")["report"]
            for window in report["studies"]["window_length"] if studies else ():
                scores = (f"{name} {one['accuracy']:.2%}" for name, one in window["classifiers"].items())
                print(f"Held-out accuracy at {window['months']:g} months:", ", ".join(scores))
        figure("Peak memory of any process", peak_gigabytes(service.process.pid), "GB", at_most=2)


def main():
    detection()
    status_map()
    whole_fleet()
