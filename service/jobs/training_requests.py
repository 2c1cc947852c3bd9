"""Asking for a training: by a caller, by the schedule, or because an estimator must be fitted again."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from service.clock.windows import Bound
from service.errors import Conflict, InvalidInput
from service.jobs.runtime import Runtime
from service.jobs.work import NewJob, enqueue, without_erased
from service.models.catalogue import kind_named
from service.models.kind import Scope
from service.models.registry import scope_key
from service.names import Label
from service.store import keys, models, sites
from service.store.database import Connection
from service.store.models import Version
from service.store.sites import Selection


class TrainingRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"kind": "household-groups"}]})

    kind: Label
    site: Label | None = Field(None, description="For a site's own model. Without it, all that qualify.")
    tag: Label | None = Field(None, description="Train on the sites with this tag only.")
    appliance_type: Label | None = Field(None, description="For `usage-classes`. Without it, every type.")
    attribute: Label | None = Field(
        None, description="For `attribute-classifier`. Without it, each that some homes have and others lack."
    )
    start: Bound | None = None
    end: Bound | None = None
    settings: dict[str, Any] = Field({}, description="See `GET /v1/kinds`.")
    activate: bool | None = Field(None, description="By default, not for other settings or a stated period.")

    @model_validator(mode="before")
    @classmethod
    def _attribute_among_settings(cls, stated: Any) -> Any:
        """Where it is as natural to look for it."""
        settings = stated.get("settings") if isinstance(stated, dict) else None
        if not isinstance(settings, dict) or "attribute" not in settings or stated.get("attribute"):
            return stated
        others = {name: value for name, value in settings.items() if name != "attribute"}
        return stated | {"attribute": settings["attribute"], "settings": others}

    @property
    def topic(self) -> str | None:
        return self.appliance_type or self.attribute

    @property
    def scope(self) -> str:
        return scope_key(self.site, self.topic, self.tag)

    @property
    def selection(self) -> Selection:
        if self.site:
            return Selection(names=[self.site])
        return kind_named(self.kind).eligible(Selection(tag=self.tag, appliance_type=self.appliance_type))


def job_for(connection: Connection, tenant_id: int, request: TrainingRequest) -> NewJob:
    """For a caller's request, which is checked here."""
    kind = kind_named(request.kind)
    for scope in (Scope.SITE, Scope.APPLIANCE_TYPE, Scope.ATTRIBUTE):
        if getattr(request, scope) and kind.scope != scope:
            raise InvalidInput(f"A {kind.name} model is not trained for one `{scope}`.")
    site_id = sites.get(connection, tenant_id, request.site).id if request.site else None
    return training_job(tenant_id, request, site_id)


def training_job(tenant_id: int, request: TrainingRequest, site_id: int | None, **flags: bool) -> NewJob:
    kind = kind_named(request.kind)
    is_one_model = kind.scope == Scope.FLEET or request.site or request.topic
    payload = {"kind": kind.name, "request": request.model_dump(mode="json"), **flags}
    return NewJob("train" if is_one_model else "train-each", tenant_id, payload, site_id=site_id)


def queue_retraining(connection: Connection) -> None:
    retrainings = [
        retraining_job(version, scheduled=True)
        for tenant_id in keys.tenant_ids(connection)
        for version in models.find(connection, tenant_id, active=True)
        if not version.request["end"]  # a closed window would give the same model again
    ]
    enqueue(connection, *without_erased(connection, retrainings))


def queue_refit(runtime: Runtime, version: Version) -> None:
    if not version.active:
        raise Conflict(
            f"Model {version.id} can no longer answer. Activate it to have it fitted again.",
            code="model-retired",
        )
    with runtime.database.write() as connection:
        enqueue(connection, retraining_job(version, refit=True))
    runtime.publish()


def retraining_job(version: Version, **flags: bool) -> NewJob:
    settings = kind_named(version.kind).settings_of(version).model_dump(mode="json")
    asked = {name: value for name, value in version.request.items() if name in TrainingRequest.model_fields}
    request = TrainingRequest.model_validate(asked | {"settings": settings, "activate": None})
    return replace(
        training_job(version.tenant_id, request, version.site_id, **flags), once=f"retrain {version.id}"
    )
