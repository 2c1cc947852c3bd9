"""The console's files. They hold no data, so they need no key: the pages ask /v1 like any other caller."""

import os
from importlib.metadata import distribution
from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

CHART_LIBRARY = "plotly.min.js"
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self' 'unsafe-inline'",  # Plotly styles what it draws
    "img-src 'self' data:",  # heat maps are drawn as images
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",  # even with a broken script, no form can put the key in a URL
    "frame-ancestors 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # an upgrade must not leave a mix of old and new modules
}


class ConsoleFiles(StaticFiles):
    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        if path == CHART_LIBRARY:
            library = Path(str(distribution("plotly").locate_file(f"plotly/package_data/{path}")))
            return str(library), library.stat()
        return super().lookup_path(path)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        return response


def install(app: FastAPI) -> None:
    files = ConsoleFiles(directory=Path(__file__).with_name("static"))
    app.mount("/console", files)

    @app.get("/", include_in_schema=False)
    async def open_console(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)
