"""`household-groups`: a home's routines, the fleet's patterns that they follow, and its one group."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from pydantic import BaseModel, Field

from service.analysis.clustering.kmeans import nearest
from service.analysis.households.confidence import WindowPairs
from service.analysis.households.groups import (
    MeanDays,
)
from service.analysis.households.labels import FLAT, describe_days, is_peaked
from service.analysis.households.routines import Routines
from service.analysis.households.standing import MoveEvidence
from service.clock.windows import WindowQuery
from service.errors import Refusal
from service.households.group_training import (
    ANSWER_DAYS,
    FEWEST_DAYS_FOR_GROUP,
    GroupParameters,
    GroupSettings,
    TrainingHomes,
)
from service.households.standing import MovedOn, Standings, with_standing
from service.households.training import (
    drawn,
    gather_columns,
    require,
    rounded,
)
from service.models.kind import (
    ClusterAnswer,
    Kind,
    Model,
    PlainData,
    Scope,
    Subject,
    Summary,
    Trained,
    Training,
)
from service.readings.coverage import refusal_of_days, reliability_of_days, shortfall, shortfalls
from service.readings.loader import load_days, shared_days
from service.readings.source import Source
from service.readings.vacant_sites import vacancy_warning, vacant_since
from service.store.sites import Site
from service.warnings import DataWarning

FEWEST_HOMES_TO_TRAIN, MOST_HOMES_TO_TRAIN = 4, 10_000
MOST_HOMES_TO_CALIBRATE = 600


class Routine(BaseModel):
    days: int
    share: float
    pattern: int
    label: str = Field(description="Of this routine itself.")
    pattern_label: str
    kwh: list[float] = Field(description="For each interval from local midnight.")


class Pattern(BaseModel):
    pattern: int
    label: str
    share: float = Field(description="Of the home's days.")


class GroupAnswer(ClusterAnswer):
    group: int
    confidence: float = Field(description="The chance that as many following days would lie in this group.")
    resolution: str
    mean_day: list[float] = Field(description="The mean of its days, each divided by its own mean.")
    routines: list[Routine]
    patterns: list[Pattern]
    moved_on: MovedOn = None


class HouseholdGroups(Kind[GroupSettings, GroupParameters, WindowQuery, GroupAnswer]):
    """The home's group by the shape of its mean day, with its routines and the fleet's patterns in them."""

    name = "household-groups"
    scope = Scope.FLEET
    site_kind = "household"
    assignment = "group"
    whole_days = True
    most_training_sites = MOST_HOMES_TO_TRAIN
    format_version = 2
    settings, parameters, query, answer = GroupSettings, GroupParameters, WindowQuery, GroupAnswer

    def missing_requirements(self, source: Source, sites: Sequence[Site]) -> list[str | None]:
        return shortfalls(source, sites, ANSWER_DAYS, FEWEST_DAYS_FOR_GROUP)

    def summarise(
        self, training: Training[GroupSettings, GroupParameters], subjects: Sequence[Subject]
    ) -> Summary:
        settings, sites = training.settings, [subject.site for subject in subjects]
        days = load_days(training.source, sites, training.window, slots=settings.slots)
        enough = days.usable.sum(axis=1) >= FEWEST_DAYS_FOR_GROUP
        values, usable = days.values[enough], days.usable[enough]
        homes, routines = MeanDays.of(values, usable), Routines.of(values, usable, settings.most_routines)
        calibrating = drawn(training, sites, MOST_HOMES_TO_CALIBRATE)[enough]
        pairs = WindowPairs.of(values, usable, calibrating)
        return Summary(
            {"homes": homes, "routines": routines, "pairs": pairs}, days.data_through.max(initial=0)
        )

    def train(
        self, training: Training[GroupSettings, GroupParameters], summaries: Sequence[PlainData]
    ) -> Trained[GroupParameters]:
        settings = training.settings
        homes, routines = (
            gather_columns(summaries, "homes", MeanDays),
            gather_columns(summaries, "routines", Routines),
        )
        needed = max(FEWEST_HOMES_TO_TRAIN, settings.clusters or 0)
        require(
            len(homes.whole),
            needed,
            f"homes with {FEWEST_DAYS_FOR_GROUP} usable days at {settings.resolution}",
        )
        fleet = TrainingHomes(training, homes, routines)
        training.progress(0.4)
        if settings.group_by == "commonest-pattern":
            return fleet.by_commonest_pattern()
        return fleet.by_mean_day(gather_columns(summaries, "pairs", WindowPairs))

    def upgraded_parameters(self, parameters: PlainData, format_version: int) -> PlainData:
        if format_version < 2 and parameters.get("groups"):
            del parameters["groups"]["sharpness"]  # it was on another scale, so the usual one stands in
        return parameters

    def predict(
        self,
        model: Model[GroupSettings, GroupParameters],
        source: Source,
        subjects: Sequence[Subject],
        query: WindowQuery,
    ) -> list[GroupAnswer | Refusal]:
        settings, parameters = model.settings, model.parameters
        sites = [subject.site for subject in subjects]
        days = shared_days(
            source, sites, query.window(settings.answer_days, whole_days=True), slots=settings.slots
        )
        enough = days.usable.sum(axis=1) >= FEWEST_DAYS_FOR_GROUP
        values, usable = days.values[enough], days.usable[enough]
        homes, routines = MeanDays.of(values, usable), Routines.of(values, usable, settings.most_routines)
        pattern_ids, pattern_labels = parameters.patterns["ids"], parameters.pattern_labels
        patterns = nearest(routines.scaled(settings.pattern_scale), np.array(parameters.patterns["centres"]))
        counted = usable.sum(axis=1)
        shares = routines.pattern_days(patterns, len(pattern_ids)).sum(axis=2) / counted[:, None]
        group, confidence, unusual = shares.argmax(axis=1), shares.max(axis=1), np.zeros(len(shares), bool)
        ids, mean_days = parameters.identity["ids"], rounded(homes.whole)
        standings = Standings.of(list(compress(subjects, enough)), model, days.dates[enough])
        held, has_news = standings.held, standings.have_news(mean_days)
        if groups := parameters.groups:
            evidence = MoveEvidence(groups, values, usable, homes.whole, settings.answer_days)
            group = standings.rows(np.where(held, evidence.lately, evidence.overall))
            group = np.where(held, group, evidence.calls_for(group, has_news))
            confidence = groups.confidence(homes.whole, counted, group)
            unusual = groups.distance(homes.whole) > groups.reach
        is_flat = np.array([label.startswith(FLAT) for label in parameters.labels])
        misnamed = is_flat[group] & is_peaked(homes.whole)

        sizes = routines.half_days.sum(axis=1)
        each_routine = zip(
            sizes.tolist(),
            rounded(routines.shares),
            patterns.tolist(),
            describe_days(routines.scaled("household")),
            rounded(routines.kwh),
            strict=True,
        )
        listed = [
            Routine(
                days=size,
                share=share,
                pattern=pattern_ids[row],
                label=label,
                pattern_label=pattern_labels[row],
                kwh=kwh,
            )
            for size, share, row, label, kwh in each_routine
        ]
        ends, pattern_shares = routines.counts.cumsum(), rounded(shares)
        vacant = vacant_since(days)
        oddities = [
            DataWarning(code="unusual-home", detail="Its mean day is far from every group's."),
            DataWarning(code="unusual-home", detail="Its group is flat, and its own mean day is not."),
        ]

        def answer(row: int, home: int) -> GroupAnswer:
            followed = sorted(
                zip(pattern_shares[home], pattern_ids, pattern_labels, strict=True), reverse=True
            )
            return GroupAnswer(
                group=ids[group[home]],
                moved_on=standings.moved_on(home, ids[group[home]], has_news[home]),
                label=parameters.labels[group[home]],
                confidence=round(float(confidence[home]), 3),
                resolution=settings.resolution,
                mean_day=mean_days[home],
                routines=listed[ends[home] - routines.counts[home] : ends[home]],
                patterns=[
                    Pattern(pattern=id_, label=label, share=share) for share, id_, label in followed if share
                ],
                **reliability_of_days(
                    days,
                    row,
                    *compress(oddities, [unusual[home], misnamed[home] > unusual[home]]),
                    *([vacancy_warning(vacant[row])] if row in vacant else []),
                ),
            )

        def refusal(row: int) -> Refusal:
            lack = shortfall(days, row, FEWEST_DAYS_FOR_GROUP) or ""
            return with_standing(refusal_of_days(days, row, sites[row], lack), subjects[row])

        return [
            answer(row, home) if enough[row] else refusal(row) for row, home in enumerate(enough.cumsum() - 1)
        ]


HOUSEHOLD_GROUPS = HouseholdGroups()
