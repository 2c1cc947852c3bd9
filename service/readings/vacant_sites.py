"""Which sites stand empty, for answers that have loaded their days anyway. It uses no weather."""

from datetime import date

import numpy as np

from service.analysis.days import Days
from service.analysis.use_changes.daily_features import DailyFeatures
from service.analysis.use_changes.vacancy import vacant_days
from service.warnings import DataWarning


def vacant_since(days: Days) -> dict[int, date]:
    """By row, for the sites that are vacant at the end of their window: since when, within that window."""
    vacant, _ = vacant_days(DailyFeatures.of(days))
    rows = np.flatnonzero(vacant[:, -1:].any(axis=1))
    lengths = np.logical_and.accumulate(vacant[rows, ::-1], axis=1).sum(axis=1)
    return dict(zip(rows.tolist(), days.dates[rows, -lengths].tolist(), strict=True))


def vacancy_warning(since: date) -> DataWarning:
    detail = f"It has used no more than an empty site would since {since}, so this says little of today."
    return DataWarning(code="vacant", detail=detail, evidence={"since": since.isoformat()})
