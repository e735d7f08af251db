"""Requests that must be refused, with a cause, and move nothing."""

import json

import pytest

from lightpace.host.service.guard import MAX_BODY_BYTES
from tb.service.rig import ROUTE, TOKEN, cross_connect, running

JSON = {"Content-Type": "application/json"}
GOOD = json.dumps(cross_connect(1, 2))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("guard") / "state.db") as service:
        yield service


def refused(service, code, cause, body=GOOD, headers=JSON, method="POST", path=ROUTE):
    seconds = service.switch.seconds
    answer = service.http.request(method, path, content=body, headers=headers)
    assert answer.status_code == code, answer.text
    assert cause in answer.json()["error"]
    assert answer.json()["status"] != "LOCKED"
    assert len(answer.content) < 1000
    assert not [name for name in answer.headers if name.startswith("access-control")]
    assert service.switch.seconds == seconds


@pytest.mark.parametrize("key", ["source_port", "target_port"])
@pytest.mark.parametrize(
    "port", [0, -1, 9, 10**400, 1.5, "1", True, None, [1]], ids="{!s:.9}".format
)
def test_bad_ports(service, key, port):
    refused(service, 422, key, json.dumps(cross_connect(1, 2) | {key: port}))


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ("{", 400, "not valid JSON"),
        (b'{"action": "\xff"}', 400, "not valid JSON"),
        ("[" * 100_000, 400, "nested too deeply"),
        (GOOD.replace("2", "NaN"), 400, "NaN is not a number"),
        (GOOD.replace("2", "9" * 5000), 400, "not valid JSON"),
        (GOOD.replace("target_port", "source_port"), 400, "'source_port' is given twice"),
        (GOOD.replace("target_port", "target"), 422, "target: Extra"),
        (GOOD.replace("target_port", "\\ud800"), 422, "unicode"),
        (GOOD.replace("cross_connect", "join"), 422, "'cross_connect' or 'disconnect'"),
        (GOOD[:-1] + ', "verification_mode": "none"}', 422, "closed_loop_power_check"),
        ("[]", 422, "the body"),
        ("", 422, "the body"),
    ],
    ids="{!s:.30}".format,
)
def test_bad_json(service, body, code, cause):
    refused(service, code, cause, body)


@pytest.mark.parametrize(
    "alias", ["a" * 256, "two\nlines", "\0", "\ud800", 7], ids="{!a:.9}".format
)
def test_bad_aliases(service, alias):
    body = json.dumps({"alias": alias})
    refused(service, 422, "alias", body, method="PATCH", path="/api/v1/ports/in1")


def test_a_map_without_circuits_is_not_an_empty_map(service):
    refused(service, 422, "circuits", '{"circuit": []}', method="PUT", path="/api/v1/topology")


def test_unknown_routes(service):
    refused(service, 404, "see /docs", path="/api/v2/topology")
    refused(service, 405, "see /docs", method="PUT")


def test_bodies_stop_at_the_limit_with_a_length_or_in_chunks(service):
    def chunks(size):
        text = GOOD.ljust(size).encode()
        return (text[at : at + 4096] for at in range(0, size, 4096))

    for size in (MAX_BODY_BYTES + 1, 20 * MAX_BODY_BYTES):
        refused(service, 413, "262,144 bytes", GOOD.ljust(size))
        refused(service, 413, "262,144 bytes", chunks(size))
    assert service.http.post(ROUTE, content=chunks(MAX_BODY_BYTES), headers=JSON).is_success
    service.client.disconnect(1)


@pytest.mark.parametrize(
    "origin", ["http://other.invalid", "null", "http://127.0.0.1:1", "{url}.other.invalid"]
)
def test_another_origin(service, origin):
    headers = JSON | {"Origin": origin.format(url=service.url)}
    for method in ("POST", "OPTIONS"):
        refused(service, 403, "Origin", headers=headers, method=method)
    refused(service, 403, "Origin", "", headers, "DELETE", f"{ROUTE}/1")


@pytest.mark.parametrize("host", ["other.invalid", "localhost.other.invalid:80", "[", ""])
def test_another_name_for_loopback(service, host):
    headers = JSON | {"Host": host, "Origin": f"http://{host}"}
    refused(service, 403, "Host", headers=headers)
    refused(service, 403, "Host", "", headers, "GET", "/api/v1/topology")


@pytest.mark.parametrize("host", ["localhost:80", "127.0.0.1", "[::1]:9"])
def test_its_own_names_and_origin_pass(service, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert service.http.get("/api/v1/topology", headers=headers).is_success


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", None])
def test_what_a_form_can_send(service, kind):
    refused(service, 415, "application/json", headers={"Content-Type": kind} if kind else {})


def test_with_a_token_every_route_needs_it(state):
    with running(state, TOKEN) as service:
        paths = service.http.get("/openapi.json").json()["paths"]
        for path, methods in paths.items():
            for method in methods:
                refused(service, 401, "Bearer", method=method, path=path)
        for given in (f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", b"Bearer \xe9"):
            refused(service, 401, "Bearer", headers=JSON | {"Authorization": given})
        named = JSON | {"Authorization": f"Bearer {TOKEN}", "Host": "switch.invalid"}
        refused(service, 403, "Origin", headers=named | {"Origin": "http://other.invalid"})
        assert service.http.post(ROUTE, content=GOOD, headers=named).is_success
        assert service.client.routes() == {1: 2}
