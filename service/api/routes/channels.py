"""A site's channels and appliances. Both are created on first use; these calls say more about them."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal, Self

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from service.analysis.readings import Role
from service.api.access import Caller, Ingester, Reader
from service.api.parameters import ApplianceName, ChannelName, Page, Paged, SiteName, instant_at
from service.clock.local_time import MILLISECOND, moment_of
from service.clock.windows import Bound
from service.errors import InvalidInput
from service.names import Label
from service.readings.intake import new_channel, role_change
from service.readings.wiring import ChannelRows
from service.schemas import without_defaults
from service.store import appliances, channels, sites
from service.store.appliances import Appliance
from service.store.channels import Channel, Feed
from service.store.sites import Site

router = APIRouter(tags=["Sites"])


class ChannelFields(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra=without_defaults({"role": "import"}))

    role: Role = Field(
        Role.OTHER, description="A site's import channels add up. Circuits and others never do."
    )
    share: float = Field(1, gt=0, le=1, description="How much of a shared meter belongs to this site.")
    part_of: Annotated[Label, AfterValidator(str.lower)] | None = Field(
        None,
        description="The sum that a sub-meter belongs to, such as `equipment`; or a channel of the same role "
        "that holds this one's energy too, so that it counts once.",
    )


class ChannelReply(BaseModel):
    channel: str
    role: Role
    share: float
    part_of: str | None
    measure: Literal["interval", "register"] | None
    unit: str | None
    resolution: timedelta | None = Field(description="As last sent.")
    start: datetime | None = Field(description="Of the first reading.")
    end: datetime | None = Field(description="Of the last reading.")


class ObservedPeriod(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start: Bound
    end: Bound | None = Field(None, description="Null while it is still observed.")


class ApplianceFields(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra=without_defaults({"type": "washer"}))

    type: Label | None = Field(None, description="By default, its name.")
    observed: list[ObservedPeriod] = Field(
        [], max_length=1000, description="When a cycle would have been noticed."
    )


class ApplianceReply(BaseModel):
    appliance: str
    type: str
    observed: list[ObservedPeriod]

    @classmethod
    def of(cls, appliance: Appliance) -> Self:
        moments = [
            [None if edge is None else moment_of(edge) for edge in period] for period in appliance.observed
        ]
        observed = [ObservedPeriod.model_construct(start=start, end=end) for start, end in moments]  # type: ignore[arg-type]
        return cls(appliance=appliance.name, type=appliance.type, observed=observed)


def _channels(caller: Caller, site: Site) -> list[ChannelReply]:
    stored = caller.source.channels([site])[site.id]
    extents = caller.source.stored_extents(ChannelRows.of(stored))
    return [
        ChannelReply.model_validate(
            {
                "channel": channel.name,
                **{name: getattr(channel, name) for name in ("role", "share", "part_of", "measure", "unit")},
                "resolution": channel.resolution and channel.resolution * MILLISECOND,
                "start": moment_of(extents[channel.id][0]) if channel.id in extents else None,
                "end": moment_of(extents[channel.id][1]) if channel.id in extents else None,
            }
        )
        for channel in stored
    ]


def _stored_spelling(stored: Sequence[Channel | Appliance], name: str) -> str:
    return next((item.name for item in stored if item.name.lower() == name.lower()), name)


def _refuse_ring(siblings: Sequence[Channel], channel: str, whole: str | None) -> None:
    wholes = {item.name.lower(): item.part_of for item in siblings}
    if whole == channel.lower():  # it is in the sum of its name anyway
        return
    while whole in wholes:
        if whole == channel.lower():
            raise InvalidInput(f"{channel!r} cannot be `part_of` a channel that is a part of it.")
        whole = wholes.pop(whole)


@router.get("/sites/{site}/channels")
def list_channels(caller: Reader, site: SiteName, paging: Paged) -> Page[ChannelReply]:
    later = [item for item in _channels(caller, caller.site(site)) if item.channel > (paging.after or "")]
    return paging.page(later, lambda item: item.channel, lambda item: item)


@router.put("/sites/{site}/channels/{channel}")
def put_channel(
    caller: Ingester, site: SiteName, channel: ChannelName, fields: ChannelFields
) -> ChannelReply:
    """Change the stated fields. A new channel's `role` and `part_of` otherwise follow from its name."""
    owner = caller.site(site)
    channel = _stored_spelling(caller.source.channels([owner])[owner.id], channel)
    with caller.database.write() as connection:
        sites.hold(connection, [owner.id])
        channels.create(connection, [new_channel(owner.id, Feed.READINGS, channel)])
        sites.touch_with_weather_users(connection, caller.tenant_id, owner)
        siblings = channels.of_sites(connection, [owner.id], [Feed.READINGS])
        stored = next(item for item in siblings if item.name == channel)
        stated = fields.model_dump(mode="json", exclude_unset=True)
        _refuse_ring(siblings, channel, stated.get("part_of"))
        channels.change(connection, [role_change(stored, stated.get("role", stored.role)) | stated])
    return next(item for item in _channels(caller, owner) if item.channel == channel)


@router.get("/sites/{site}/appliances")
def list_appliances(caller: Reader, site: SiteName, paging: Paged) -> Page[ApplianceReply]:
    owner = caller.site(site)
    later = [item for item in caller.source.appliances([owner])[owner.id] if item.name > (paging.after or "")]
    return paging.page(later, lambda item: item.name, ApplianceReply.of)


@router.put("/sites/{site}/appliances/{appliance}")
def put_appliance(
    caller: Ingester, site: SiteName, appliance: ApplianceName, fields: ApplianceFields
) -> ApplianceReply:
    """Change the stated fields."""
    owner = caller.site(site)
    appliance = _stored_spelling(caller.source.appliances([owner])[owner.id], appliance)
    observed = [
        [instant_at(owner, edge) if edge else None for edge in (period.start, period.end)]
        for period in fields.observed
    ]
    if any(end is not None and end <= (start or 0) for start, end in observed):
        raise InvalidInput("Each observed period must end after it starts.")
    values = {"type": fields.type or appliance, "observed": observed}
    with caller.database.write() as connection:
        sites.hold(connection, [owner.id])
        appliances.describe(
            connection, owner.id, appliance, {name: values[name] for name in fields.model_fields_set}
        )
        return next(
            ApplianceReply.of(item)
            for item in appliances.of_sites(connection, [owner.id])
            if item.name == appliance
        )
