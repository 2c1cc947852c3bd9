"""Answers as rows of JSON, and as a table with a column for each field."""

from collections.abc import Sequence
from typing import Any

import orjson
import polars as pl
from polars.datatypes import DataTypeClass
from pydantic import BaseModel, ConfigDict

from service.api.tables import CSV
from service.models.kind import AnyKind
from service.store.answers import Exported

ROWS_AT_ONCE = 2000
PLAIN_TYPES = {"integer": pl.Int64, "number": pl.Float64, "boolean": pl.Boolean}

Schema = dict[str, pl.DataType | DataTypeClass]
Row = dict[str, Any]


class Assignment(BaseModel):
    """The fields of the kind's single-site answer, or the reason why there is none."""

    model_config = ConfigDict(extra="allow")

    site: str
    code: str | None = None
    reason: str | None = None


def row_of(kind: AnyKind, site: str, part: str | None, body: bytes, refused: bool) -> Row:
    content = orjson.loads(body)
    identity = {"site": site} | ({kind.part_name: part} if kind.part_name else {})
    if refused:
        return dict.fromkeys(kind.answer.model_fields) | identity | _why_refused(content)
    return content | identity | {"code": None, "reason": content.get("reason")}


def schema_of(model: type[BaseModel], table_type: str) -> Schema:
    """Dates stay text. An object whose keys vary is JSON text, and in CSV so is all that is nested."""
    document = model.model_json_schema(mode="serialization")

    def column_type(schema: dict[str, Any]) -> pl.DataType | DataTypeClass:
        if "$ref" in schema:
            return column_type(document["$defs"][schema["$ref"].rpartition("/")[2]])
        if "anyOf" in schema:
            choices = [choice for choice in schema["anyOf"] if choice.get("type") != "null"]
            return column_type(choices[0]) if len(choices) == 1 else pl.String
        if "items" in schema:
            return pl.List(column_type(schema["items"]))
        if "properties" in schema:
            return pl.Struct({name: column_type(field) for name, field in schema["properties"].items()})
        return PLAIN_TYPES.get(schema.get("type", ""), pl.String)

    types = {name: column_type(field) for name, field in document["properties"].items()}
    return {
        name: pl.String if table_type == CSV and kind.is_nested() else kind for name, kind in types.items()
    }


def frame_of(bodies: Sequence[bytes], schema: Schema) -> pl.DataFrame:
    return pl.read_ndjson(b"\n".join(bodies), schema=schema) if bodies else pl.DataFrame(schema=schema)


def answer_frame(kind: AnyKind, answers: Sequence[Exported], table_type: str) -> pl.DataFrame:
    """The columns of `row_of`, and `changed_at`."""
    bodies = [_refusal_row(answer.body) if answer.refused else answer.body for answer in answers]
    frame = frame_of(bodies, schema_of(kind.answer, table_type) | {"code": pl.String, "reason": pl.String})
    identity = {"site": [answer.site for answer in answers]}
    if kind.part_name:
        identity[kind.part_name] = [answer.part for answer in answers]
    changed = [answer.changed_at for answer in answers]
    return pl.DataFrame(identity, dict.fromkeys(identity, pl.String)).hstack(
        [*frame.drop(*identity, strict=False), pl.Series("changed_at", changed, pl.Datetime("us", "UTC"))]
    )


def _refusal_row(body: bytes) -> bytes:
    return orjson.dumps(_why_refused(orjson.loads(body)))


def _why_refused(problem: Row) -> Row:
    return {"code": problem["code"], "reason": problem["detail"], "data_through": problem.get("data_through")}
