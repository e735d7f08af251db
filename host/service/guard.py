"""Turns away, before any route sees them, requests from elsewhere and bodies that are no JSON."""

import hmac
import ipaddress
import json
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import ServiceError, invalid

MAX_BODY_BYTES = 256 << 10
PUBLIC_PATHS = ("/", "/docs", "/openapi.json")
"""They hold nothing of the switch, and a browser cannot send a token to open a page."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def problem(error: ServiceError) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if error.http_status == 401 else {}
    body = json.dumps({"status": error.status, "error": str(error)})
    return Response(body, error.http_status, headers, "application/json")


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            self._check_sender(scope, headers)
            body = await _read_body(headers, receive)
            if body:
                _check_json(headers, body)
        except ServiceError as error:
            return await problem(error)(scope, receive, send)
        waiting: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        await self._app(scope, replay, send)

    def _check_sender(self, scope: Scope, headers: Headers) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        # A page can point its own name at loopback, and is then its own origin. It has no token.
        if not self._token and not is_loopback(_host_name(host)):
            raise _forbidden(f"Host {host[:80]!r} is not loopback; other names need a token")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise _forbidden(f"Origin {origin[:80]!r}: only the service's own pages may call it")
        if self._token and scope["path"] not in PUBLIC_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode(), self._token.encode())
            if scheme.lower() != "bearer" or not matches:
                message = "send the service's token as `Authorization: Bearer TOKEN`"
                if scheme.lower() == "bearer" and given.strip():
                    message = f"that token is wrong: {message}"
                raise ServiceError(401, "UNAUTHORIZED", message)


def _forbidden(message: str) -> ServiceError:
    return ServiceError(403, "FORBIDDEN", message)


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


async def _read_body(headers: Headers, receive: Receive) -> bytes:
    too_large = invalid(f"the body is larger than the limit of {MAX_BODY_BYTES:,} bytes", 413)
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise invalid("the body was cut short", 400)
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:  # a chunked body states no length
            raise too_large
        more = message.get("more_body", False)
    return bytes(body)


def _check_json(headers: Headers, body: bytes) -> None:
    # A form on another site can send other types without the browser asking us first.
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise invalid("send the body with `Content-Type: application/json`", 415)
    try:
        json.loads(body, object_pairs_hook=_without_repeats, parse_constant=_no_constant)
    except RecursionError:
        raise invalid("the body's JSON is nested too deeply", 400) from None
    except ValueError as error:
        raise invalid(f"the body is not valid JSON: {error}", 400) from None


def _without_repeats(members: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _ in members:
        if key in seen:
            raise ValueError(f"{key[:40]!r} is given twice")
        seen.add(key)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")
