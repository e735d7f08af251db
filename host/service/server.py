"""Where the service listens, and who may call it."""

import asyncio
import ipaddress
import re
import socket

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from ...defs.errors import InputError
from .guard import is_loopback

MIN_TOKEN_CHARS = 16
STALL_SECONDS = 10.0
_SHUTDOWN_SECONDS = 10


class _ImpatientProtocol(H11Protocol):
    """Uvicorn times only the gap between requests. This times a request's arrival and its answer's
    departure too, but not the work between them."""

    _stall_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_timer()

    def on_response_complete(self) -> None:
        self._restart_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._stall_timer:
            self._stall_timer.cancel()

    def _restart_timer(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
        self._stall_timer = self.loop.call_later(STALL_SECONDS, self._expire)

    def _expire(self) -> None:
        cycle = self.cycle
        if cycle and not (cycle.more_body or cycle.response_complete or self.flow.write_paused):
            self._restart_timer()
        else:
            self.transport.abort()  # `close` would wait for a client that does not read


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Port 0 takes any free one."""
    if token is not None and not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_CHARS},}}", token):
        raise InputError(f"a token needs {MIN_TOKEN_CHARS} or more ASCII characters, and no space")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise InputError(f"--host {host}: give an IP address of this machine") from None
    if not token and not is_loopback(host):
        raise InputError(
            f"--host {host} lets other machines move mirrors, so it requires a bearer token: "
            "give --token-file, or set LIGHTPACE_TOKEN"
        )
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(address), port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(f"cannot listen on {host} port {port}: {reason}") from None
    # Connections inherit this. Without it, each answer's body waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_of(app: FastAPI) -> uvicorn.Server:
    """``run([listener])`` serves until a signal, or until ``should_exit`` is set."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        http=_ImpatientProtocol,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)
