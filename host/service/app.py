"""The routes of the service."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from ...defs.errors import DeviceError, InputError
from . import pages
from .errors import ServiceError, conflict, invalid
from .guard import Guard, problem
from .schema import (
    Circuit,
    MapRequest,
    Port,
    PortRequest,
    Ports,
    Problem,
    Replacement,
    RouteRequest,
    SwitchStatus,
    Topology,
)
from .switch import ManagedSwitch

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused, and nothing was changed"},
    503: {"model": Problem, "description": "The switch or the state file does not answer"},
}
_MAX_ERRORS_NAMED = 3
_WATCH_SECONDS = 0.5


def create_app(
    switch: ManagedSwitch, token: str | None = None, backend: Callable[[], dict[str, Any]] = dict
) -> FastAPI:
    """``backend`` says what is behind the driver, for ``GET /api/v1/status``."""

    @asynccontextmanager
    async def watching(_: FastAPI) -> AsyncIterator[None]:
        stop = asyncio.Event()
        watcher = asyncio.create_task(_watch(switch, stop))
        yield
        stop.set()
        await watcher

    def docs(request: Request) -> Response:
        return pages.docs(app.openapi(), str(request.base_url).rstrip("/"), bool(token))

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="Lightpace optical switch",
        version="1",
        docs_url=None,
        redoc_url=None,
        lifespan=watching,
    )
    app.add_middleware(Guard, token=token)
    for kind in (ServiceError, DeviceError, InputError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _answer)
    declared = [Depends(HTTPBearer(auto_error=False))] if token else []
    app.include_router(_api(switch, backend), responses=_PROBLEMS, dependencies=declared)
    app.get("/", include_in_schema=False)(pages.live)
    app.get("/docs", include_in_schema=False)(docs)
    return app


async def _watch(switch: ManagedSwitch, stop: asyncio.Event) -> None:
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _WATCH_SECONDS)
            return
        await asyncio.to_thread(switch.watch)


def _api(switch: ManagedSwitch, backend: Callable[[], dict[str, Any]]) -> APIRouter:
    api = APIRouter(prefix="/api/v1")

    @api.get("/topology")
    def read_topology() -> Topology:
        """Every acknowledged circuit, with its present state and loss."""
        return Topology(circuits=switch.circuits())

    @api.put("/topology")
    def replace_topology(request: MapRequest) -> Replacement:
        """Replace the whole map, or change nothing. Circuits that stay are retried if down."""
        return switch.replace((pair.source_port, pair.target_port) for pair in request.circuits)

    @api.post("/topology/route")
    def route(request: RouteRequest) -> Circuit:
        """Make, move or remove one circuit. Answers once it is locked, verified and stored."""
        if request.action == "disconnect":
            return switch.disconnect(request.source_port, request.target_port)
        if request.target_port is None:
            raise invalid("target_port: cross_connect needs an output")
        return switch.connect(request.source_port, request.target_port)

    @api.delete("/topology/route/{source_port}")
    def disconnect(source_port: int) -> Circuit:
        """Remove an input's circuit, if it has one."""
        return switch.disconnect(source_port)

    @api.get("/ports")
    def read_ports() -> Ports:
        """The inputs and then the outputs, in the names of the OCP model."""
        return Ports(ports=switch.ports())

    @api.get("/ports/{name}")
    def read_port(name: str) -> Port:
        """One port, such as in12 or out88."""
        return switch.port(name)

    @api.patch("/ports/{name}")
    def describe_port(name: str, request: PortRequest) -> Port:
        """Set a port's alias, description or launch power."""
        return switch.describe(name, request)

    @api.get("/status")
    def read_status() -> SwitchStatus:
        """The switch's size, supply, loss limit, resets and counters."""
        power, counters = switch.health()
        return SwitchStatus(
            ports=switch.size,
            power=power,
            max_loss_db=round(switch.max_loss_db, 2),
            resets=switch.resets,
            error=switch.error,
            counters=counters,
            backend=backend(),
        )

    return api


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case ServiceError():
            return problem(error)
        case RequestValidationError():
            reasons = map(_reason, error.errors()[:_MAX_ERRORS_NAMED])
            return problem(invalid("; ".join(reasons)))
        case HTTPException():
            message = f"{request.method} {request.scope['path'][:80]}: {error.detail}; see /docs"
            return problem(invalid(message, error.status_code))
        case InputError():  # the driver's: the mirrors differ from the stored map
            return problem(conflict(f"{error}; restart the service to restore its map"))
    return problem(ServiceError(503, "UNAVAILABLE", str(error)))


def _reason(error: dict[str, Any]) -> str:
    where = ".".join(str(part)[:40] for part in error["loc"][1:]) or "the body"
    return f"{where}: {error['msg']}"
