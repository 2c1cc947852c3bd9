"""Erasing a site, and the digests by which its id is known afterwards."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection, delete, select, update

from service.store import defaults, jobs, keys, layouts, models, presents, tail
from service.store.bulk import among, insert_new
from service.store.models import Version
from service.store.sites import Site, touch
from service.store.tables import blocks, channels, erased_sites, signals, sites


def erase(connection: Connection, tenant_id: int, site: Site, digest: str) -> list[Version]:
    """Gives the models that lost their estimator, because it held samples of the site.

    This needs nearly every kind of lock, so its steps keep to the order in docs/architecture.md.
    """
    takes_its_weather = (sites.c.tenant_id == tenant_id) & (sites.c.weather_site == site.name)
    affected = select(sites.c.id).where((sites.c.id == site.id) | takes_its_weather).order_by(sites.c.id)
    site_ids = connection.scalars(affected.with_for_update()).all()
    connection.execute(update(sites).where(takes_its_weather).values(weather_site=None))
    touch(connection, site_ids)
    channel_ids = connection.scalars(select(channels.c.id).where(channels.c.site_id == site.id)).all()
    tail.remove_channels(connection, np.array(channel_ids, np.int64))
    for table in (blocks, signals):
        connection.execute(delete(table).where(among(connection, table.c.channel_id, channel_ids)))
    jobs.forget_those_of_site(connection, site.id)
    jobs.forget_calls(connection, tenant_id=tenant_id)
    keys.lock_tenant(connection, tenant_id)
    defaults.forget_weather_site(connection, tenant_id, site.name)
    layouts.remove_those_of_site(connection, tenant_id, site.name)
    emptied = models.drop_samples(connection, site.id)
    connection.execute(delete(sites).where(sites.c.id == site.id))
    presents.reset_reach(connection, tenant_id, site.id, {})
    insert_new(connection, erased_sites, [{"tenant_id": tenant_id, "digest": digest}])
    return emptied


def among_digests(connection: Connection, tenant_id: int, digests: Sequence[str]) -> set[str]:
    named = (erased_sites.c.tenant_id == tenant_id, among(connection, erased_sites.c.digest, digests))
    return set(connection.scalars(select(erased_sites.c.digest).where(*named)))


def lift(connection: Connection, tenant_id: int, digest: str) -> None:
    connection.execute(delete(erased_sites).filter_by(tenant_id=tenant_id, digest=digest))
