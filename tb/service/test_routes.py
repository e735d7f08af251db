"""What the service does to the mirrors, judged by the plant."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lightpace.host.service import store
from lightpace.host.service.client import ServiceError
from tb.ocs.rig import worst_excess_db
from tb.service.rig import PORTS, ROUTE, cross_connect, running

MAP = {1: 2, 2: 3, 3: 1}


def refusal(action):
    with pytest.raises(ServiceError) as caught:
        action()
    return caught.value.http_status, caught.value.status, str(caught.value)


def assert_lit(service, routes):
    assert service.client.routes() == service.switch.driver.routes() == routes
    assert all(service.switch.excess_db(*pair) < 0.1 for pair in routes.items())


def test_connect_move_and_disconnect(service):
    request = cross_connect(2, 7) | {"verification_mode": "closed_loop_power_check"}
    answer = service.http.post(ROUTE, json=request).json()
    assert answer["status"] == "LOCKED"
    assert answer["insertion_loss_db"] == pytest.approx(service.switch.loss_db(2, 7), abs=0.2)
    seconds = service.switch.seconds
    assert service.http.get("/api/v1/topology").json() == {"circuits": [answer]}
    assert service.switch.seconds == seconds

    service.client.connect(2, 5)
    assert_lit(service, {2: 5})
    wrong = service.http.post(ROUTE, json=cross_connect(2, 7) | {"action": "disconnect"})
    assert wrong.status_code == 409
    gone = service.http.post(ROUTE, json={"action": "disconnect", "source_port": 2}).json()
    assert (gone["status"], gone["target_port"]) == ("DISCONNECTED", 5)
    assert service.client.disconnect(2).target_port is None
    assert_lit(service, {})


def test_a_new_map_swaps_outputs_and_leaves_the_rest_alone(service):
    first = service.client.replace(MAP | {4: 4, 5: 5})
    new, answers = {1: 3, 2: 2, 4: 4, 5: 5, 8: 1}, []
    worst = worst_excess_db(
        service.switch, {4: 4, 5: 5}, lambda: answers.append(service.client.replace(new))
    )
    assert worst < 0.1
    assert (answers[0].connected, answers[0].disconnected, answers[0].unchanged) == (3, 3, 2)
    assert answers[0].circuits[2].last_updated == first.circuits[3].last_updated
    assert_lit(service, new)

    seconds, as_read = service.switch.seconds, service.http.get("/api/v1/topology").json()
    assert service.http.put("/api/v1/topology", json=as_read).json()["unchanged"] == 5
    assert service.switch.seconds == seconds


@pytest.mark.parametrize(
    ("last", "code", "cause"),
    [
        ((6, 4), 409, "output 4 is wanted by inputs 5 and 6"),
        ((5, 6), 409, "input 5 is listed twice"),
        ((6, PORTS + 1), 422, "target_port 9: must be from 1 to 8"),
    ],
)
def test_a_map_is_checked_whole_before_any_mirror_moves(service, last, code, cause):
    service.client.replace(MAP)
    seconds = service.switch.seconds
    circuits = [{"source_port": a, "target_port": b} for a, b in ((1, 8), (5, 4), last)]
    answer = service.http.put("/api/v1/topology", json={"circuits": circuits})
    assert (answer.status_code, answer.json()["error"]) == (code, cause)
    assert service.switch.seconds == seconds
    assert_lit(service, MAP)


@pytest.mark.parametrize("status", ["FAILED", "OVER_BUDGET"])
def test_one_bad_circuit_undoes_the_whole_change(service, status):
    service.client.replace(MAP)
    if status == "FAILED":
        service.switch.cut_fibre(6)
    else:
        service.switch.plant.path_loss_db[5, 5] = 3.4
    for action in (
        lambda: service.client.replace({1: 3, 2: 2, 6: 6}),
        lambda: service.client.connect(6, 6),
    ):
        code, word, message = refusal(action)
        assert (code, word) == (422, status)
        assert "input 6 to output 6" in message
        assert_lit(service, MAP)


def test_a_cut_fibre_reads_dark_and_does_not_block_other_changes(service):
    service.client.replace(MAP)
    service.switch.cut_fibre(1)
    dark, *others = service.client.replace(MAP | {4: 4}).circuits
    assert (dark.status, dark.insertion_loss_db, dark.output_power_dbm) == ("DARK", None, None)
    assert {circuit.status for circuit in others} == {"LOCKED"}
    port = service.client.port("out2")
    assert (port.connection.connected, port.output_optical_power) == (False, None)
    assert refusal(lambda: service.client.connect(1, 2))[1] == "DARK"
    assert service.client.routes() == MAP | {4: 4}


def test_requests_for_one_output_have_one_winner(service):
    def ask(source):
        return service.http.post(ROUTE, json=cross_connect(source, 3))

    with ThreadPoolExecutor(PORTS) as pool:
        answers = list(pool.map(ask, range(1, PORTS + 1)))
    codes = [answer.status_code for answer in answers]
    assert sorted(codes) == [200] + [409] * (PORTS - 1)
    winner = codes.index(200) + 1
    expected = {"status": "CONFLICT", "error": f"output 3 is in use by input {winner}"}
    assert all(answer.json() == expected for answer in answers if answer.is_error)
    assert_lit(service, {winner: 3})


def test_readers_see_only_whole_maps(service):
    maps = [{port: (port + shift) % PORTS + 1 for port in range(1, 7)} for shift in range(4)]
    service.client.replace(maps[0])

    def work(turn):
        service.client.replace(maps[turn % 4])
        return service.client.circuits()

    with ThreadPoolExecutor(4) as pool:
        for circuits in pool.map(work, range(12)):
            assert {c.source_port: c.target_port for c in circuits if c.status == "LOCKED"} in maps


def test_ports_have_the_ocp_names_and_keep_their_notes(state):
    alias = "Zürich'); DROP TABLE ports;-- <b>"
    with running(state) as service:
        before = service.client.connect(2, 7)
        service.client.describe("in2", alias=alias, launch_dbm=-0.5)
        service.client.describe("in2", description="rack 4")
        assert refusal(lambda: service.client.describe("out2", launch_dbm=0))[0] == 422
        assert refusal(lambda: service.client.port("in9"))[0] == 404
    with running(state) as service:
        ports = {port["name"]: port for port in service.http.get("/api/v1/ports").json()["ports"]}
        launch_dbm = service.switch.plant.optics.launch
    assert len(ports) == 2 * PORTS
    assert (ports["in2"]["alias"], ports["in2"]["description"]) == (alias, "rack 4")
    assert ports["in2"]["input-optical-power"] == -0.5
    lifted = before.insertion_loss_db - 0.5 - launch_dbm
    assert ports["in2"]["insertion_loss_db"] == pytest.approx(lifted, abs=0.1)
    assert ports["out7"]["output-optical-power"] == pytest.approx(before.output_power_dbm, abs=0.1)
    assert ports["out7"]["connection"] == {"peer": "in2", "connected": True}
    assert (ports["out7"]["status"], ports["out2"]["status"]) == ("TUNED", "BLOCKED")
    assert ports["out2"]["output-optical-power"] is None


def test_a_new_launch_power_shows_in_the_loss_at_once(service):
    tap_dbm = service.client.connect(2, 7).output_power_dbm
    port = service.client.describe("in2", launch_dbm=tap_dbm + 5)
    (circuit,) = service.client.circuits()
    assert port.insertion_loss_db == circuit.insertion_loss_db == pytest.approx(5, abs=0.02)
    assert circuit.status == "OVER_BUDGET"


def test_a_change_that_cannot_be_stored_is_undone(state, monkeypatch):
    monkeypatch.setattr(store, "_BUSY_SECONDS", 0.05)
    with running(state) as service:
        service.client.replace(MAP)
        with closing(sqlite3.connect(state)) as other:
            other.execute("BEGIN")
            other.execute("SELECT * FROM circuits").fetchall()
            assert refusal(lambda: service.client.connect(1, 8))[:2] == (503, "UNAVAILABLE")
        assert_lit(service, MAP)
        service.client.connect(4, 4)
    with store.open_store(state) as stored:
        assert stored.routes == MAP | {4: 4}


def test_a_switch_that_lost_power_says_so(service):
    service.client.replace(MAP)
    service.switch.driver.shut_down()
    assert {circuit.status for circuit in service.client.circuits()} == {"FAILED"}
    assert service.client.status().power == "OFF"
    assert refusal(lambda: service.client.connect(4, 4))[0] == 503
