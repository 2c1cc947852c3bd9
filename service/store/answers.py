"""Stored answers. One holds while the model, the site's data and the fleet's present stay as they were."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Connection,
    Integer,
    Select,
    bindparam,
    case,
    delete,
    exists,
    func,
    or_,
    select,
)

from service.arrays import Ints
from service.store import presents, segment_names
from service.store import sites as site_store
from service.store.bulk import BINARY_RESULTS, Query, among, append, arrays_of, listed, statement
from service.store.sites import Selection
from service.store.tables import answers, models, site_states, sites

KEY = ("site_id", "kind", "scope", "appliance")
SEPARATOR = ","
AnswerKey = tuple[int, str, str, str]


class StoredAnswer(NamedTuple):
    site_id: int
    kind: str
    scope: str  # the tag of the model that gave it, or empty
    appliance: str  # or the attribute that it is about, or empty
    model_id: str
    data_version: int
    present_version: int
    occupied_since: date | None
    changed_at: datetime
    refused: bool
    assignment: str | None  # the group, class or level, as text
    body: bytes  # the JSON of the answer or, if refused, of `code` and `detail`
    followed_id: str = ""
    cluster_name: str = ""  # what an analyst had called the `assignment`
    memo: str = ""  # see `Kind.memo_of`

    def is_newer_than(self, other: "StoredAnswer") -> bool:
        return (self.data_version, self.present_version) > (other.data_version, other.present_version)


class Inputs(NamedTuple):
    """What a kind's answers depend on, besides their model."""

    kind: str
    feeds: tuple[str, ...]
    whole_days: bool  # and not on a site's unfinished day
    follows: str | None  # the kind whose active model gives ids that they use
    has_names: bool = False  # they repeat the name of their cluster
    by_attribute: bool = False  # a site has an answer from each active model, since each has an attribute
    assigns_several: bool = False  # their `assignment` is a list, joined by SEPARATOR


def _holds(connection: Connection, inputs: Inputs, tenant_id: Any, scope: Any) -> ColumnElement[bool]:
    """Of an answer that is joined to its site WITH_VERSIONS."""

    def active(kind: str) -> Select[str]:
        return select(models.c.id).where(
            models.c.tenant_id == tenant_id, models.c.kind == kind, models.c.active
        )

    holds = (
        (answers.c.data_version == site_store.data_version(connection, whole_days=inputs.whole_days))
        & (answers.c.present_version == presents.version_of(tenant_id, inputs.feeds))
        & active(inputs.kind).where(models.c.id == answers.c.model_id).correlate_except(models).exists()
    )
    if inputs.follows:
        followed = active(inputs.follows).where((models.c.scope == scope) | (models.c.scope == ""))
        preferred = followed.order_by(models.c.scope.desc()).limit(1).scalar_subquery()
        holds &= answers.c.followed_id == func.coalesce(preferred, "")
    if inputs.has_names:
        holds &= answers.c.cluster_name == segment_names.of_answer(tenant_id)
    return holds


@statement
def _current_body(connection: Connection, inputs: Inputs) -> Select[bytes]:
    tenant_id = bindparam("tenant_id", type_=Integer)
    with_versions = sites.join(site_states) if inputs.whole_days else site_store.WITH_VERSIONS
    return (
        select(answers.c.body)
        .select_from(with_versions.join(answers, answers.c.site_id == sites.c.id))
        .where(sites.c.tenant_id == tenant_id, sites.c.name == bindparam("site"), ~answers.c.refused)
        .where(answers.c.kind == inputs.kind, *(answers.c[name] == bindparam(name) for name in KEY[2:]))
        .where(_holds(connection, inputs, tenant_id, bindparam("scope")))
    )


def current_body(connection: Connection, inputs: Inputs, **key: int | str) -> bytes | None:
    """A stored answer that still holds, in one query, since this is the call that is made most.

    The key is `tenant_id`, `site`, `scope` and `appliance`.
    """
    return connection.scalar(_current_body(connection, inputs), key)


@statement
def _of_sites(connection: Connection) -> Query:
    named = among(connection, answers.c.site_id, bindparam("sites")), answers.c.kind == bindparam("kind")
    return select(answers).where(*named)


def of_sites(connection: Connection, kind: str, site_ids: Sequence[int]) -> dict[AnswerKey, StoredAnswer]:
    parameters = {"kind": kind, "sites": listed(connection, site_ids)}
    rows = connection.execute(_of_sites(connection), parameters, execution_options=BINARY_RESULTS).all()
    return {answer[:4]: answer for answer in map(StoredAnswer._make, rows)}


def save(connection: Connection, new: Sequence[StoredAnswer]) -> None:
    """Store answers of locked sites."""
    alike = defaultdict(list)
    for answer in new:
        alike[answer[1:4]].append(answer.site_id)
    for key, site_ids in alike.items():
        replaced = delete(answers).filter_by(**dict(zip(KEY[1:], key, strict=True)))
        connection.execute(replaced.where(among(connection, answers.c.site_id, site_ids)))
    if new:
        append(connection, answers, new)


def _is_outdated(connection: Connection, tenant_id: int, inputs: Inputs, scope: str) -> ColumnElement[bool]:
    its_answers = select(answers.c.site_id).where(
        answers.c.site_id == sites.c.id, answers.c.kind == inputs.kind, answers.c.scope == scope
    )
    holding = case((_holds(connection, inputs, tenant_id, scope), 1), else_=0)
    if inputs.by_attribute:
        active = (
            select(func.count())
            .select_from(models)
            .filter_by(tenant_id=tenant_id, kind=inputs.kind, active=True)
        )
        of_scope = active.where(func.coalesce(models.c.request["tag"].as_string(), "") == scope)
        held = its_answers.with_only_columns(func.sum(holding)).correlate_except(answers).scalar_subquery()
        return func.coalesce(held, 0) < of_scope.correlate(None).scalar_subquery()
    all_hold = its_answers.with_only_columns(func.min(holding)).correlate_except(answers).scalar_subquery()
    return func.coalesce(all_hold, 0) == 0


def outdated_sites(
    connection: Connection,
    tenant_id: int,
    inputs: Inputs,
    which: Selection,
    scope: str,
    limit: int | None = None,
) -> Ints:
    """The ids of sites with no stored answer of a tag's model or the fleet's, or one that no longer holds."""
    query = (
        select(sites.c.id)
        .select_from(site_store.WITH_VERSIONS)
        .where(*which.conditions(connection, tenant_id))
    )
    return np.sort(
        arrays_of(connection, query.where(_is_outdated(connection, tenant_id, inputs, scope)).limit(limit))[0]
    )


class Filter(NamedTuple):
    """Which answers an export wants."""

    assigned: str | None = None
    changed_since: datetime | None = None

    def conditions(self, inputs: Inputs) -> list[ColumnElement[bool]]:
        matching = []
        if self.assigned is not None:
            listed_with = (SEPARATOR + answers.c.assignment + SEPARATOR).contains(
                SEPARATOR + self.assigned + SEPARATOR, autoescape=True
            )
            matching.append(listed_with if inputs.assigns_several else answers.c.assignment == self.assigned)
        if self.changed_since is not None:
            matching.append(answers.c.changed_at >= self.changed_since)
        return matching

    def passes(self, inputs: Inputs, answer: StoredAnswer) -> bool:
        """As `conditions`, for one that has just been computed."""
        is_recent = self.changed_since is None or answer.changed_at >= self.changed_since
        several = (answer.assignment or "").split(SEPARATOR) if inputs.assigns_several else []
        return is_recent and self.assigned in (None, answer.assignment, *several)


def sites_that_may_match(
    connection: Connection,
    tenant_id: int,
    inputs: Inputs,
    which: Selection,
    scopes: Sequence[str],
    wanted: Filter,
    limit: int,
) -> tuple[list[int], list[str]]:
    """The ids and rising names of those with such a stored answer, or with an outdated one, in the scopes."""
    query = select(sites.c.id, sites.c.name).where(*which.conditions(connection, tenant_id))
    if any(wanted):
        stored = answers.c.site_id == sites.c.id, answers.c.kind == inputs.kind, answers.c.scope.in_(scopes)
        outdated = (_is_outdated(connection, tenant_id, inputs, scope) for scope in scopes)
        may_match = or_(exists().where(*stored, *wanted.conditions(inputs)), *outdated)
        query = query.select_from(site_store.WITH_VERSIONS).where(may_match)
    rows = connection.execute(query.order_by(sites.c.name).limit(limit)).all()
    return [site_id for site_id, _ in rows], [name for _, name in rows]


class Exported(NamedTuple):
    site: str
    part: str  # the appliance or attribute, or empty
    refused: bool
    changed_at: datetime
    body: bytes


def holding(
    connection: Connection,
    tenant_id: int,
    inputs: Inputs,
    site_ids: Sequence[int],
    scope: str,
    wanted: Filter,
) -> list[Exported]:
    """The sites' matching answers that still hold, in no order."""
    # A subquery for each answer, since as a join PostgreSQL may compare every answer with every site.
    name_if_held = (
        select(sites.c.name)
        .select_from(site_store.WITH_VERSIONS)
        .where(sites.c.id == answers.c.site_id, _holds(connection, inputs, tenant_id, scope))
        .correlate(answers)
    )
    query = select(name_if_held.scalar_subquery(), *answers.c["appliance", "refused", "changed_at", "body"])
    query = query.where(among(connection, answers.c.site_id, site_ids), *wanted.conditions(inputs))
    query = query.where(answers.c.kind == inputs.kind, answers.c.scope == scope)
    rows = connection.execute(query, execution_options=BINARY_RESULTS).all()
    return [answer for answer in map(Exported._make, rows) if answer.site]
