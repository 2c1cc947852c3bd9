"""The nightly export: every site's stored answer of a kind."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from service.api.access import Caller, Reader
from service.api.answer_tables import ROWS_AT_ONCE, Assignment, answer_frame, row_of
from service.api.answers import require_attribute_scope
from service.api.parameters import Page, Paged
from service.api.tables import AS_TABLE, TableType, table_response
from service.api.waiting import awaited_job, refresh_first
from service.clock.local_time import instant, moment_of
from service.clock.windows import Bound
from service.errors import InvalidInput
from service.jobs.refreshing import answerer_for
from service.models.catalogue import kind_named
from service.models.kind import AnyKind, Scope
from service.names import Label
from service.store import answers
from service.store.answers import Exported
from service.store.database import to_json
from service.store.sites import Selection, Site

router = APIRouter(tags=["Answers in bulk"])

MOST_COMPUTED_HERE = 1000  # with more outdated answers than this, the workers go first


@dataclass(frozen=True)
class Export:
    caller: Caller
    kind: AnyKind
    which: Selection
    wanted: answers.Filter
    attribute: str | None

    @cached_property
    def scopes(self) -> list[str]:
        """Those that its answers are stored under."""
        return self.caller.answerer.registry.answering_tags(self.kind, self.which.tag)

    def needs_workers(self) -> bool:
        if self.kind.scope == Scope.SITE:  # only the few sites with a model have anything to compute
            return False
        with self.caller.database.read() as connection:
            outdated = answers.outdated_sites(
                connection,
                self.caller.tenant_id,
                self.kind.inputs,
                self.kind.eligible(self.which),
                self.scopes[0],
                MOST_COMPUTED_HERE + 1,
            )
        return len(outdated) > MOST_COMPUTED_HERE

    def pieces(self, after: str | None, at_once: int) -> Iterator[list[Exported]]:
        """In the order of site and part. What is still outdated is computed on the way."""
        last_site, _, last_part = (after or "").partition("\n")
        if last_part:
            sites = self.caller.source.sites(replace(self.which, names=[last_site]))
            yield [row for row in self._current(sites) if row.part > last_part]
        while True:
            rows, names = self._following(last_site, at_once)
            yield rows
            if len(names) < at_once:
                return
            last_site = names[-1]

    def _following(self, last_site: str, limit: int) -> tuple[list[Exported], list[str]]:
        """The rows of the next sites, with the names of all that were looked at."""
        tenant_id, inputs, held = self.caller.tenant_id, self.kind.inputs, []
        which = replace(self.which, after=last_site or None)
        with self.caller.database.read() as connection:
            ids, names = answers.sites_that_may_match(
                connection, tenant_id, inputs, which, self.scopes, self.wanted, limit
            )
            if self.kind.scope == Scope.FLEET:  # in other scopes, the kind says which answers a site has
                held = answers.holding(connection, tenant_id, inputs, ids, self.scopes[0], self.wanted)
        by_site = defaultdict(list, {row.site: [row] for row in held})
        if others := [site_id for site_id, name in zip(ids, names, strict=True) if name not in by_site]:
            for row in self._current(self.caller.source.sites(Selection(ids=others))):
                by_site[row.site].append(row)
        return [row for name in names for row in by_site[name]], names

    def _current(self, sites: Sequence[Site]) -> list[Exported]:
        answerer = answerer_for(self.caller.runtime, self.caller.tenant_id, must_store=True)
        subjects = self.kind.subjects(answerer.source, sites, self.which.appliance_type or self.attribute)
        return [
            Exported(subject.site.name, answer.appliance, answer.refused, answer.changed_at, answer.body)
            for subject, answer, _ in answerer.current(self.kind, subjects, self.which.tag)
            if self.wanted.passes(self.kind.inputs, answer)
        ]


@router.get("/assignments", response_model=Page[Assignment], responses=AS_TABLE)
def export_assignments(
    caller: Reader,
    request: Request,
    paging: Paged,
    table_type: TableType,
    kind: Annotated[Label, Query(examples=["household-groups"])],
    tag: Annotated[
        Label | None, Query(description="Only this tag's sites, by its model if it has one.")
    ] = None,
    appliance_type: Label | None = None,
    attribute: Annotated[
        Label | None, Query(description="For `attribute-classifier`. By default, all.")
    ] = None,
    changed_since: Annotated[
        Bound | None, Query(description="Only rows that differ from before then.")
    ] = None,
    assigned: Annotated[
        Label | None,
        Query(description="Only the members of this group, shape, class or level, or with this end use."),
    ] = None,
) -> Response:
    """A row for each site, appliance or attribute. JSON comes in pages; CSV and Parquet hold all rows."""
    chosen = kind_named(kind)
    if assigned and not chosen.assignment:
        raise InvalidInput(f"A {chosen.name} model assigns no group, shape, class or level.")
    require_attribute_scope(chosen, attribute)
    caller.answerer.registry.require_active(chosen, tag, attribute)
    which = Selection(tag=tag, may_be=chosen.site_kind, appliance_type=appliance_type)
    wanted = answers.Filter(assigned, moment_of(instant(changed_since)) if changed_since else None)
    export = Export(caller, chosen, which, wanted, attribute)
    if (table_type or any(wanted)) and (awaited_job(request) or export.needs_workers()):
        refresh_first(caller, request, chosen.name)
    if table_type:
        frames = (answer_frame(chosen, piece, table_type) for piece in export.pieces(None, ROWS_AT_ONCE))
        return table_response(frames, table_type, kind)
    page: list[Exported] = []
    for piece in export.pieces(paging.after, paging.fetch):
        page += piece
        if len(page) > paging.limit:
            break
    kept, cursor = paging.cut(page, lambda row: f"{row.site}\n{row.part}")
    items = [
        row_of(chosen, row.site, row.part, row.body, row.refused) | {"changed_at": row.changed_at}
        for row in kept
    ]
    return Response(to_json({"items": items, "next_cursor": cursor}), media_type="application/json")
