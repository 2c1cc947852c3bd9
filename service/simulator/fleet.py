"""What a simulation yields: the tables that the API takes, and the truth behind them."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Fleet:
    """Site number n is the same for a seed however many others are made, so any size can come in pieces."""

    sites: list[dict[str, Any]]  # items for POST /sites
    readings: pl.DataFrame | None = None  # site, channel, timestamp, value, unit
    power: pl.DataFrame | None = None  # site, appliance, timestamp, value
    signals: pl.DataFrame | None = None  # site, appliance, name, value, recorded_at, received_at
    cycles: pl.DataFrame | None = None  # site, appliance, start, end, energy_kwh
    truth: dict[str, pl.DataFrame] = field(default_factory=dict)
