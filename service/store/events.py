"""Demand-response events, and the sites that took part."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, select

from service.store.bulk import among
from service.store.tables import event_sites, events


def periods(connection: Connection, site_ids: Sequence[int]) -> dict[int, list[tuple[int, int]]]:
    """The start and end of each event in which a site was asked to change its load."""
    query = (
        select(event_sites.c.site_id, events.c.start, events.c.start + events.c.duration)
        .join_from(event_sites, events)
        .where(among(connection, event_sites.c.site_id, site_ids))
        .where(~event_sites.c.control, events.c.status != "cancelled")
    )
    found = defaultdict(list)
    for site_id, start, end in connection.execute(query):
        found[site_id].append((start, end))
    return found
