"""The figures of docs/demand-response.md, from the real homes in ../shared/data."""

import tempfile

from tests import servers
from tests.demand_response.backtest import CUT, Backtest

LEVELS = (0.1, 0.3, 0.5, 0.8, 0.9)
PRESETS = ("default", "10-in-10", "10-in-10-adjusted", "high-5-of-10")


def show(name, scores):
    rounded = (
        f"{key} {value:.3f}" if isinstance(value, float) else f"{key} {value}"
        for key, value in scores.items()
    )
    print(f"{name}: {', '.join(rounded)}", flush=True)


def study(test, name):
    show(f"{name}, targeting", test.targeting(LEVELS))
    show(f"{name}, targeting two days ahead", test.targeting([0.8], days_late=1))
    for baseline, scores in test.measurement(test.targeted, PRESETS).items():
        show(f"{name}, targeted, no event, {baseline}", scores)
    for baseline, scores in test.measurement(test.random_half, ("default", "control"), control=True).items():
        show(f"{name}, random half, no event, {baseline}", scores)
    show(f"{name}, targeted, cut of {CUT}", test.measurement(test.targeted, cut=CUT)["default"])


def main():
    with tempfile.TemporaryDirectory() as folder, servers.Service(folder) as service:
        with service.client() as api:
            study(swiss := Backtest(api, "households/swiss"), "swiss")
            swiss.days = swiss.days[14:]
            api.train("day-ahead", end=str(swiss.days[0]))
            for method in ("history", "forecast"):
                show(f"swiss, last three weeks, from {method}", swiss.targeting([0.8], expected_from=method))
            show(
                "swiss, targeted, no event, forecast",
                swiss.measurement(swiss.targeted, ["forecast"])["forecast"],
            )
        with service.client() as api:
            study(Backtest(api, "households/hue", every=3), "hue")
