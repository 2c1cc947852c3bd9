"""The public data sets beside the checkout. Tests that need them skip without them, except in CI."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def unavailable(what):
    if os.environ.get("LOADLENS_TEST_EVERYTHING"):
        pytest.fail(f"{what} is required here")
    pytest.skip(f"{what} is not here")


def real_data(path):
    """A file or folder under ../shared/data."""
    if not SHARED.is_dir():
        unavailable("../shared")
    return SHARED / "data" / path


def load_real(api, name):
    """Post one set, such as "households/swiss", as it is."""
    folder = real_data(name)
    api.call(
        "POST", "/sites", content=(folder / "sites.csv").read_bytes(), headers={"Content-Type": "text/csv"}
    )
    (table,) = folder.glob("*.parquet")
    path, options = (
        ("/readings", {"unit": "kWh"}) if table.stem == "readings" else (f"/appliances/{table.stem}", {})
    )
    headers = {"Content-Type": "application/vnd.apache.parquet"}
    return api.call("POST", path, content=table.read_bytes(), params=options, headers=headers)
