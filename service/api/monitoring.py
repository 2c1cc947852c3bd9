"""What operators watch: probes, Prometheus metrics, and a log line for each request."""

import logging
import re
import secrets
import time

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Gauge, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service import logs
from service.api import problems
from service.api.access import Reader
from service.errors import Forbidden, Refusal
from service.store import jobs, keys

REQUESTS = Counter("loadlens_requests", "Requests answered.", ["route", "status"])
DURATION = Histogram("loadlens_request_seconds", "Time to answer.", ["route"])
VALUES = Counter("loadlens_uploaded_values", "Values in committed uploads.", ["feed", "outcome"])
JOBS = Gauge("loadlens_jobs", "Jobs in the job table.", ["lane", "status"])
WAITING = Gauge("loadlens_job_wait_seconds", "How long the oldest due job has waited.", ["lane"])
PLAIN_ID = re.compile(rb"[\w.-]{1,64}")

router = APIRouter(tags=["Monitoring"])
log = logging.getLogger(__name__)


class Observer:
    """Gives each request an id, and turns a crash into a problem that names it."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        given = dict(scope["headers"]).get(b"x-request-id", b"")
        request_id = given.decode() if PLAIN_ID.fullmatch(given) else secrets.token_hex(8)
        logs.request_id.set(request_id)
        began, status = time.perf_counter(), 0

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self.app(scope, receive, marked)
        except Exception:
            log.exception("The request failed")
            if not status:
                detail = f"An internal error. The log has the details, under request {request_id}."
                await problems.respond(Refusal(detail, code="internal-error", status=500))(
                    scope, receive, marked
                )
        # The route's name and not its path, which may hold a customer's id.
        route, seconds = getattr(scope.get("route"), "name", "other"), time.perf_counter() - began
        REQUESTS.labels(route, status).inc()
        DURATION.labels(route).observe(seconds)
        level = logging.DEBUG if scope["method"] == "GET" and status < 400 else logging.INFO
        log.log(
            level,
            "Request",
            extra={"fields": {"route": route, "status": status, "seconds": round(seconds, 4)}},
        )


@router.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
def is_ready(request: Request) -> dict[str, str]:
    """Ready while the database answers. Uploads and predictions need no broker."""
    request.app.state.runtime.database.ping()
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics(caller: Reader) -> Response:
    """Prometheus metrics. They cover all tenants, so they take a key of the tenant `default`."""
    with caller.database.read() as connection:
        if caller.tenant_id != keys.tenant_id(connection, keys.FIRST_TENANT):
            raise Forbidden(f"Metrics need a key of the tenant {keys.FIRST_TENANT!r}.")
        census = jobs.census(connection)
    JOBS.clear()
    WAITING.clear()
    for lane, status, count, earliest in census:
        JOBS.labels(lane, status).set(count)
        if status == "queued":
            WAITING.labels(lane).set(max(0, time.time() - earliest.timestamp()))
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
