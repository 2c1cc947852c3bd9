"""The fields that a tenant's new sites get, unless they state others."""

from typing import Any

from sqlalchemy import Connection, select, update

from service.store.tables import tenants


def get(connection: Connection, tenant_id: int, *, lock: bool = False) -> dict[str, str]:
    query = select(tenants.c.defaults).where(tenants.c.id == tenant_id)
    return dict(connection.execute(query.with_for_update(key_share=True) if lock else query).scalar_one())


def put(connection: Connection, tenant_id: int, defaults: dict[str, str | None]) -> None:
    stated = {name: value for name, value in defaults.items() if value is not None}
    connection.execute(update(tenants).where(tenants.c.id == tenant_id).values(defaults=stated))


def forget_weather_site(connection: Connection, tenant_id: int, site: str) -> None:
    """Under the tenant's lock."""
    if (stored := get(connection, tenant_id)).get("weather_site") == site:
        put(connection, tenant_id, {**stored, "weather_site": None})


def for_site(defaults: dict[str, str], site: str, stated: dict[str, Any]) -> dict[str, str]:
    """Those that suit a site: no subdivision of another country, and no weather from itself."""
    suited = dict(defaults)
    if stated.get("country", defaults.get("country")) != defaults.get("country"):
        suited.pop("subdivision", None)
    if suited.get("weather_site") == site:
        del suited["weather_site"]
    return suited
