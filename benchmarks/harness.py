"""Timing two ways of doing one thing in the same run, and printing the ratio."""

import os
import time
from pathlib import Path

# BENCH_SCALE=0.01 shows that the benchmarks run. Its figures mean nothing.
SCALE = float(os.environ.get("BENCH_SCALE", "1"))


def scaled(size, least=1):
    return max(least, round(size * SCALE))


def timed(action, repeats=1):
    """The least seconds that `action` took, and its last result."""
    best = float("inf")
    for _ in range(repeats):
        began = time.perf_counter()
        result = action()
        best = min(best, time.perf_counter() - began)
    return best, result


def compare(name, ours, peer, theirs, goal=None, note=""):
    """Print how many times as fast `ours` seconds are as the peer's."""
    ratio = theirs / ours
    verdict = f" (goal {goal:.3g}x, {'met' if ratio >= goal else 'MISSED'})" if goal else ""
    print(f"{name}: {ours:.4g} s; {peer}: {theirs:.4g} s; {ratio:.3g}x{verdict} {note}".rstrip(), flush=True)


def figure(name, value, unit="", at_most=None):
    verdict = f" (goal {at_most:g} at most, {'met' if value <= at_most else 'MISSED'})" if at_most else ""
    print(f"{name}: {value:.4g} {unit}".rstrip() + verdict, flush=True)


def peak_gigabytes(pid):
    """The most memory that a process, or any that it started, has held."""
    folder = Path("/proc", str(pid))
    own = int((folder / "status").read_text().split("VmHWM:")[1].split()[0]) / 2**20
    children = [child for task in folder.glob("task/*/children") for child in task.read_text().split()]
    return max([own, *map(peak_gigabytes, children)])
