"""A typed client of the service. A refusal raises ``ServiceError``."""

from collections.abc import Mapping
from typing import Any, Self, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from ...defs.errors import DeviceError, InputError
from .errors import ServiceError
from .schema import Circuit, Port, Ports, Problem, Replacement, SwitchStatus, Topology

__all__ = ["OcsClient", "ServiceError"]

_Answer = TypeVar("_Answer", bound=BaseModel)


class OcsClient:
    def __init__(self, url: str, token: str | None = None, *, timeout_seconds: float = 60) -> None:
        self.url = url.rstrip("/")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            # A proxy named in the environment would be sent the token.
            self._http = httpx.Client(
                base_url=f"{self.url}/api/v1",
                headers=headers,
                timeout=timeout_seconds,
                trust_env=False,
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise InputError(f"{url}: the URL or the token cannot be used: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def circuits(self) -> list[Circuit]:
        return self._call(Topology, "GET", "topology").circuits

    def routes(self) -> dict[int, int]:
        """Each input's output."""
        return {c.source_port: c.target_port for c in self.circuits() if c.target_port}

    def connect(self, source: int, target: int) -> Circuit:
        request = {"action": "cross_connect", "source_port": source, "target_port": target}
        return self._call(Circuit, "POST", "topology/route", request)

    def disconnect(self, source: int) -> Circuit:
        return self._call(Circuit, "DELETE", f"topology/route/{source}")

    def replace(self, routes: Mapping[int, int]) -> Replacement:
        """Make ``routes`` the whole map, or change nothing."""
        circuits = [{"source_port": a, "target_port": b} for a, b in routes.items()]
        return self._call(Replacement, "PUT", "topology", {"circuits": circuits})

    def ports(self) -> list[Port]:
        return self._call(Ports, "GET", "ports").ports

    def port(self, name: str) -> Port:
        return self._call(Port, "GET", f"ports/{name}")

    def describe(
        self,
        name: str,
        *,
        alias: str | None = None,
        description: str | None = None,
        launch_dbm: float | None = None,
    ) -> Port:
        request = {"alias": alias, "description": description, "launch_dbm": launch_dbm}
        return self._call(Port, "PATCH", f"ports/{name}", request)

    def status(self) -> SwitchStatus:
        return self._call(SwitchStatus, "GET", "status")

    def _call(self, kind: type[_Answer], method: str, path: str, body: Any = None) -> _Answer:
        try:
            answer = self._http.request(method, path, json=body)
            if answer.is_success:
                return kind.model_validate_json(answer.content)
            problem = Problem.model_validate_json(answer.content)
        except httpx.HTTPError as error:
            raise DeviceError(f"no answer from {self.url}: {error}") from None
        except ValidationError:
            raise DeviceError(f"{self.url} does not answer as `lightpace ocs serve` does") from None
        raise ServiceError(answer.status_code, problem.status, problem.error)
