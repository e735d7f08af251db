"""A client that stops half-way loses its connection; one that waits for the switch does not."""

import socket
import time
from contextlib import suppress

import pytest

from lightpace.host.service import server

HEAD = b"PUT /api/v1/topology HTTP/1.1\r\nHost: localhost\r\n"
WHOLE = b"GET /api/v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(server, "STALL_SECONDS", 0.5, raising=False)


@pytest.mark.parametrize(
    "sent",
    [b"", HEAD, HEAD + b"Content-Length: 90\r\n\r\n{", WHOLE + HEAD],
    ids=["nothing", "head", "body", "second request"],
)
def test_a_stalled_client_is_dropped(service, sent):
    with socket.create_connection(("127.0.0.1", service.http.base_url.port), 4) as client:
        client.sendall(sent)
        with suppress(ConnectionResetError):
            while client.recv(4096):  # times out if the connection is held
                pass
    assert service.client.routes() == {}


def test_a_client_that_trickles_is_dropped(service):
    with socket.create_connection(("127.0.0.1", service.http.base_url.port), 4) as client:
        client.sendall(HEAD + b"Slow: ")
        with pytest.raises(ConnectionError):
            for _ in range(100):
                client.sendall(b"x")
                time.sleep(0.05)


def test_a_slow_change_is_answered(service):
    pauses = [1.2]
    with service.switch.watching(lambda: pauses and time.sleep(pauses.pop())):
        assert service.client.connect(1, 2).status == "LOCKED"
