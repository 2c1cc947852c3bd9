"""The application: every router under /v1, and the probes at the root."""

import importlib
import pkgutil

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from service import __version__
from service.api import problems, routes
from service.api.middleware import Gate
from service.jobs.runtime import Runtime

DESCRIPTION = "Meter and appliance readings in; household groups, usage classes and occupancy out."


def create_app(runtime: Runtime) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="Loadlens",
        version=__version__,
        description=DESCRIPTION,
        redoc_url=None,
        static_url="/docs/assets",
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.runtime = runtime
    app.add_middleware(Gate)
    problems.install(app)
    for module in pkgutil.iter_modules(routes.__path__, f"{routes.__name__}."):
        app.include_router(
            importlib.import_module(module.name).router, prefix="/v1", responses=problems.RESPONSES
        )

    @app.get("/healthz", tags=["Probes"])
    async def is_alive() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz", tags=["Probes"], responses=problems.RESPONSES)
    def is_ready() -> dict[str, str]:
        """Ready while the database answers. Uploads and predictions need no broker."""
        runtime.database.ping()
        return {"status": "ok"}

    return app
