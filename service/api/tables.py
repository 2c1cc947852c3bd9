"""Tables in and out: the body of an upload, and CSV or Parquet by `Accept`."""

import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from fastapi import Depends, Request
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask
from starlette.datastructures import UploadFile

from service.api.middleware import BODY_LIMIT
from service.errors import InvalidInput
from service.ingest.limits import MAX_BODY_BYTES

CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
FILE = {"schema": {"type": "string", "format": "binary"}}
AS_TABLE: dict[int | str, dict[str, Any]] = {200: {"content": {CSV: FILE, PARQUET: FILE}}}


@dataclass(frozen=True)
class Body:
    content: bytes
    content_type: str


async def _read_body(request: Request) -> Body:
    request.scope[BODY_LIMIT] = MAX_BODY_BYTES
    content_type = request.headers.get("content-type", "")
    if not content_type.lower().startswith("multipart/form-data"):
        return Body(await request.body(), content_type)
    async with request.form(max_files=1) as form:
        for part in form.values():
            if isinstance(part, UploadFile):
                return Body(await part.read(), part.content_type or "")
    raise InvalidInput("The form holds no file.")


# Name it after the caller in a route's parameters, so that the key is checked before the body is read.
Uploaded = Annotated[Body, Depends(_read_body)]


def takes_table(json_example: Any, csv_example: str) -> dict[str, Any]:
    """The OpenAPI description of an `Uploaded` body."""
    form = {"type": "object", "properties": {"file": FILE["schema"]}, "required": ["file"]}
    content = {
        "application/json": {"schema": {"type": ["object", "array"]}, "example": json_example},
        CSV: {"schema": {"type": "string"}, "example": csv_example},
        PARQUET: FILE,
        "multipart/form-data": {"schema": form},
    }
    return {"requestBody": {"required": True, "content": content}}


async def _table_type(request: Request) -> str | None:
    accepted = request.headers.get("accept", "").lower()
    offered = [kind for kind in (CSV, PARQUET, "application/json") if kind in accepted]
    first = min(offered, key=accepted.index, default=None)
    return first if first in (CSV, PARQUET) else None


TableType = Annotated[str | None, Depends(_table_type)]


def table_response(pieces: Iterable[pl.DataFrame], media_type: str, name: str) -> FileResponse:
    """One file from frames of one schema. It is built on disk, so memory holds one frame at a time."""
    folder = Path(tempfile.mkdtemp(prefix="loadlens-"))
    try:
        paths: list[Path] = []
        for piece in pieces:
            paths.append(folder / f"{len(paths)}.arrow")
            piece.write_ipc(paths[-1])
        table, target = pl.scan_ipc(paths), folder / f"{name}.{'csv' if media_type == CSV else 'parquet'}"
        if media_type == CSV:
            # A spreadsheet would run text that starts like a formula.
            inert = pl.col(pl.String).str.replace(r"^(\s*[=+\-@\t\r])", "'${1}")
            table.with_columns(inert).sink_csv(target, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
        else:
            table.sink_parquet(target)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return FileResponse(
        target, media_type=media_type, filename=target.name, background=BackgroundTask(shutil.rmtree, folder)
    )
