"""Sites: describing, finding and erasing them."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, ValidationError

from service.api import problems
from service.api.access import Admin, Caller, Ingester, Reader
from service.api.parameters import Page, Paged, SiteName, SitesWanted
from service.api.site_schema import SiteFields, SiteReply, SiteRow, merged_rows, with_checked_regions
from service.api.tables import Uploaded, takes_table
from service.errors import Forbidden
from service.ingest.upload import read_sites
from service.jobs import event_checks
from service.jobs.training_requests import retraining_job
from service.jobs.work import enqueue
from service.readings.erasure import erased_among, erasure_digest, require_not_erased
from service.store import defaults, erasures, sites
from service.store.database import Connection
from service.store.sites import Selection

router = APIRouter(tags=["Sites"])


class SitesStored(BaseModel):
    created: int
    updated: int
    erased_sites: list[str] = Field(
        description="Left out because they were erased. An admin's `PUT` brings one back."
    )


class SitePage(Page[SiteReply]):
    total: int | None = Field(description="How many sites match. Given on the first page.")


@router.get("/sites")
def list_sites(caller: Reader, paging: Paged, which: SitesWanted) -> SitePage:
    with caller.database.read() as connection:
        listed, cursor = paging.cut(
            sites.find(connection, caller.tenant_id, which, paging.fetch), lambda site: site.name
        )
        total = None if paging.after else sites.count(connection, caller.tenant_id, which)
    return SitePage(items=[SiteReply.of(site) for site in listed], next_cursor=cursor, total=total)


@router.post(
    "/sites",
    openapi_extra=takes_table(
        {"rows": [{"site": "home-17", "timezone": "Europe/Zurich", "kind": "household"}]},
        "site,timezone,kind,floor_area_m2\nhome-17,Europe/Zurich,household,95\n",
    ),
)
def describe_sites(
    caller: Ingester,
    body: Uploaded,
    dry_run: Annotated[bool, Query(description="Check and count, and store nothing.")] = False,
) -> SitesStored:
    """Create sites, or change their stated fields, from a list or a table. Other columns are attributes."""
    rows = []
    for number, row in enumerate(read_sites(body.content, body.content_type), 1):
        try:
            rows.append(SiteRow.model_validate(row))
        except ValidationError as error:
            raise problems.invalid(error.errors(), f"row {number}") from None
    described = merged_rows(rows)
    with caller.database.write() as connection:
        erased = erased_among(connection, caller.runtime.signer, caller.tenant_id, list(described))
        kept = {name: described[name] for name in described.keys() - erased}
        checked = with_checked_regions(connection, caller.tenant_id, kept)
        if dry_run:
            known = sites.count(connection, caller.tenant_id, Selection(names=list(kept)))
            return SitesStored(created=len(kept) - known, updated=known, erased_sites=erased)
        created = sites.describe(connection, caller.tenant_id, checked)
        require_not_erased(connection, caller.runtime.signer, caller.tenant_id, list(kept))
        is_queued = event_checks.sites_described(connection, caller.tenant_id, kept.values())
    if is_queued:
        caller.runtime.publish()
    return SitesStored(created=created, updated=len(kept) - created, erased_sites=erased)


@router.get("/sites/{site}")
def get_site(caller: Reader, site: SiteName) -> SiteReply:
    return SiteReply.of(caller.site(site))


@router.put("/sites/{site}")
def put_site(caller: Ingester, site: SiteName, fields: SiteFields) -> SiteReply:
    """Create or replace a site. Its zone and its demand-response fields change only when they are stated."""
    with caller.database.write() as connection:
        replacement = fields.replacement(site, defaults.get(connection, caller.tenant_id))
        reply = _describe(connection, caller, site, replacement, replacing=True)
        # Only now, with the site locked, can no erasure slip in between.
        if erased_among(connection, caller.runtime.signer, caller.tenant_id, [site]):
            if not caller.key.allows("admin"):
                raise Forbidden(
                    f"Site {site!r} was erased. Bringing it back needs a key with the scope admin."
                )
            digest = erasure_digest(caller.runtime.signer, caller.tenant_id, site)
            erasures.lift(connection, caller.tenant_id, digest)
        is_queued = event_checks.sites_described(connection, caller.tenant_id, [replacement])
    if is_queued:
        caller.runtime.publish()
    return reply


@router.patch("/sites/{site}")
def patch_site(caller: Ingester, site: SiteName, fields: SiteFields) -> SiteReply:
    """Change the stated fields. Attributes merge by key."""
    with caller.database.write() as connection:
        sites.hold(connection, [sites.get(connection, caller.tenant_id, site).id])
        reply = _describe(connection, caller, site, fields.changes(), replacing=False)
        is_queued = event_checks.sites_described(connection, caller.tenant_id, [fields.changes()])
    if is_queued:
        caller.runtime.publish()
    return reply


def _describe(
    connection: Connection, caller: Caller, site: str, changes: dict[str, Any], *, replacing: bool
) -> SiteReply:
    checked = with_checked_regions(connection, caller.tenant_id, {site: changes})
    sites.describe(connection, caller.tenant_id, checked, replacing=replacing)
    return SiteReply.of(sites.get(connection, caller.tenant_id, site))


@router.delete("/sites/{site}", status_code=204)
def erase_site(caller: Admin, site: SiteName) -> Response:
    """Erase a site and all that is derived from it. Uploads leave it out until an admin's `PUT`."""
    with caller.database.write() as connection:
        erased = sites.get(connection, caller.tenant_id, site)
        digest = erasure_digest(caller.runtime.signer, caller.tenant_id, site)
        emptied = erasures.erase(connection, caller.tenant_id, erased, digest)
        enqueue(
            connection,
            *(
                retraining_job(version, refit=True)
                for version in emptied
                if version.active and not version.site_id
            ),
        )
        event_checks.check_cohorts(connection, caller.tenant_id)
    caller.runtime.publish()
    caller.database.flush_log()
    return Response(status_code=204)
