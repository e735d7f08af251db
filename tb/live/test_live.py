"""`lightpace live` between two Linux hosts. Rates are judged in the cores' own time, from the
capture, so a busy machine makes these tests longer and no less exact."""

import json
import os
import queue
import signal
import socket
import sys
from contextlib import ExitStack, closing
from itertools import pairwise

import pytest

from lightpace.defs.config import Config
from lightpace.defs.errors import ToolError
from lightpace.defs.ethernet import wire_bytes
from lightpace.defs.pacer_axis.flow_hash import hashed_flow
from lightpace.defs.pacer_axis.settings import PacerAxisSettings
from lightpace.files.captures import read_packets
from lightpace.sim.bench.live import is_intact
from lightpace.sim.rigs.live.hosts import LEFT_IP, LIGHTPACE, RIGHT_IP, Namespace, two_hosts
from lightpace.sim.runs import live as run
from tb.lib.command import lightpace
from tb.lib.tools import require

NAMES = ("--left", "left", "--right", "right")
SHARED_BUILDS = [f"--set=pacer_axis.{k}={v}" for k, v in PacerAxisSettings().as_dict().items()]
"""The core's own defaults, which other tests compile anyway."""


@pytest.fixture
def namespace():
    try:
        made = Namespace()
    except ToolError as error:
        pytest.skip(str(error))
    with closing(made):
        try:
            made.ip("tuntap add taken mode tap")
        except ToolError as error:
            pytest.skip(f"a TAP device needs /dev/net/tun and CAP_NET_ADMIN: {error}")
        yield made


@pytest.fixture
def start(namespace, tmp_path):
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(two_hosts(tmp_path / "control", *options))


def udp_pair(hosts, port):
    receiver = hosts.right.call(socket.socket, socket.AF_INET, socket.SOCK_DGRAM)
    receiver.bind((RIGHT_IP, port))
    receiver.settimeout(60)
    sender = hosts.left.call(socket.socket, socket.AF_INET, socket.SOCK_DGRAM)
    sender.bind((LEFT_IP, port))
    sender.connect((RIGHT_IP, port))
    return sender, receiver


def test_tcp_crosses_intact_and_ctl_paces_one_flow(start, tmp_path):
    hosts = start("--rate", "50M", "--capture", tmp_path / "seen.pcap", *SHARED_BUILDS)
    assert is_intact(hosts, 500_000)
    flow = hashed_flow(1024, LEFT_IP, RIGHT_IP, 17, (7000, 7000))
    assert hosts.ctl("rate", flow, "2M")["set_bps"] == pytest.approx(2e6, rel=1e-5)
    hosts.ctl("pause", flow)
    sender, receiver = udp_pair(hosts, 7000)
    with sender, receiver:
        for index in range(12):
            sender.send(bytes([index]) * 934)
        assert hashed_flow(1024, LEFT_IP, RIGHT_IP, 6, (7001, 7001)) != flow
        assert is_intact(hosts, 1000, port=7001), "a paused flow holds up no other"
        hosts.ctl("pause", flow, "--resume")
        assert [receiver.recv(2000)[0] for _ in range(12)] == list(range(12))
    summary, _ = hosts.stop()
    packets = list(read_packets(tmp_path / "seen.pcap"))
    assert summary["packets"] + summary["dropped_link_down"] == len(packets) > 350
    assert summary["returned"] > 0 and not os.path.lexists(hosts.control)
    times = [p.time_ns for p in packets if wire_bytes(p.length) == 1000 and p.data[23] == 17]
    gaps = sorted(later - earlier for earlier, later in pairwise(times[6:]))
    assert gaps[len(gaps) // 2] == pytest.approx(4e6, rel=0.01), "8,000 bits at 2 Mb/s"


@pytest.mark.slow
def test_iperf3_and_telemetry_at_default_settings(start, tmp_path):
    require("iperf3")
    hosts = start("--int", "--capture", tmp_path / "seen.pcap")
    cores = [core["core"] for core in hosts.ctl("identify")["cores"]]
    assert cores == ["pacer-axis", "int-source", "int-transit", "int-sink"]
    hosts.ctl("rate", "default", "10M")
    server = hosts.right.start("iperf3", "--server", "--one-off", "--forceflush")
    while "listening" not in server.stdout.readline():
        assert server.poll() is None
    hosts.left.run("iperf3", "--client", RIGHT_IP, "--time", 2)
    assert is_intact(hosts, 300_000)
    hosts.stop()

    full = [p for p in read_packets(tmp_path / "seen.pcap") if p.length == 1514 + 16 + 2 * 12]
    gaps = sorted(later.time_ns - earlier.time_ns for earlier, later in pairwise(full))
    assert len(full) > 500
    assert gaps[len(gaps) // 2] == pytest.approx(1538 * 8 / 10e6 * 1e9, rel=0.02)
    stack = full[len(full) // 4].data[66 + 16 :]
    transit, source, waited_ns = (int.from_bytes(stack[at : at + 4]) for at in (0, 12, 16))
    assert (source, transit) == (1, 2) and 0 < waited_ns < 1e9


def test_it_says_when_it_cannot_keep_up_and_ends_with_its_namespace(start):
    hosts = start(*SHARED_BUILDS, "--rate", "100k")
    sender, receiver = udp_pair(hosts, 7000)
    with sender, receiver:
        for _ in range(14):
            sender.send(bytes(1400))
        receiver.recv(2000)
        hosts.live.send_signal(signal.SIGSTOP)  # as a machine that is too busy would
        with pytest.raises(TimeoutError):
            receiver.settimeout(0.5)
            while receiver.recv(2000):
                pass
        hosts.live.send_signal(signal.SIGCONT)
        receiver.settimeout(60)
        receiver.recv(2000)
    hosts.right.ip("link delete right")
    summary, warnings = hosts.stop(0)
    assert "was deleted" in warnings
    assert "not keep up" in warnings and not summary["kept_up"]


def test_frames_that_the_left_device_drops_are_counted(start):
    hosts = start(*SHARED_BUILDS)
    hosts.left.ip("link set left txqueuelen 10")
    sender, receiver = udp_pair(hosts, 7000)
    with sender, receiver:
        sender.send(b"ARP first")
        receiver.recv(2000)
        hosts.live.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, hosts.live.pid, os.WSTOPPED)
        for _ in range(50):
            sender.send(bytes(100))
        (device,) = json.loads(hosts.left.run("ip", "-json", "-stats", "link", "show", "left"))
        hosts.live.send_signal(signal.SIGCONT)
        receiver.recv(2000)
        summary, _ = hosts.stop()
    assert summary["dropped"] >= summary["dropped_before_pacer"] >= 40
    assert summary["dropped_before_pacer"] == device["stats64"]["tx"]["dropped"]


def test_frames_that_the_right_device_drops_are_counted(start):
    hosts = start(*SHARED_BUILDS)
    hosts.right.ip("link set right txqueuelen 10")
    left, right = udp_pair(hosts, 7000)
    with left, right:
        left.settimeout(60)
        left.send(b"ARP first")
        right.recv(2000)
        hosts.live.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, hosts.live.pid, os.WSTOPPED)
        for _ in range(50):
            right.sendto(bytes(100), left.getsockname())
        (device,) = json.loads(hosts.right.run("ip", "-json", "-stats", "link", "show", "right"))
        hosts.live.send_signal(signal.SIGCONT)
        left.recv(2000)
        summary, _ = hosts.stop()
    assert summary["dropped"] >= device["stats64"]["tx"]["dropped"] >= 40
    assert summary["dropped_on_return"] == device["stats64"]["tx"]["dropped"]


def test_nothing_stays_after_a_kill_and_the_next_run_starts(namespace, tmp_path):
    for number in (signal.SIGKILL, signal.SIGTERM):
        control = ("--control", tmp_path / "control")
        live = namespace.start(*LIGHTPACE, "live", *NAMES, *control, *SHARED_BUILDS)
        assert live.stdout.readline().startswith("ready")
        assert "left:" in namespace.run("ip", "link")
        live.send_signal(number)
        printed = live.communicate(timeout=60)[0]
        assert "left:" not in namespace.run("ip", "link") and not control[1].exists()
    assert live.returncode == 0 and "packets" in printed and not os.path.lexists(control[1])


def test_refusals_name_their_cause_and_touch_nothing(namespace, tmp_path):
    (tmp_path / "mine").write_text("kept")
    before = namespace.run("ip", "-details", "link")
    for options, cause in [
        (("--left", "left", "--right", "taken"), "the device taken exists"),
        (("--left", "lo", "--right", "right"), "the device lo exists"),
        (("--left", "tap%d", "--right", "right"), "1 to 15 letters"),
        (("--left", "same", "--right", "same"), "name two devices"),
        ((*NAMES, "--control", tmp_path / "mine"), "exists: name a new path"),
        ((*NAMES, "--control", tmp_path / "one", "--capture", tmp_path / "one"), "two paths"),
        ((*NAMES, "--rate", "1k"), "--rate 1 kb/s is out of range"),
    ]:
        refused = namespace.call(lightpace, "live", *options)
        assert refused.status == 2 and cause in refused.stderr
    assert namespace.run("ip", "-details", "link") == before
    assert (tmp_path / "mine").read_text() == "kept"


def test_a_slow_start_is_explained(namespace, monkeypatch):
    said = queue.Queue()

    def compile_until_it_is_said(*_):
        raise ToolError(said.get(timeout=60))

    monkeypatch.setattr(run.cores, "Path", compile_until_it_is_said)
    monkeypatch.setattr(run, "_SILENT_START_SECONDS", 0)
    with pytest.raises(ToolError, match="compiles the cores"):
        namespace.call(lambda: run.run_live(Config(), "left", "right", warn=said.put))


def test_it_names_the_missing_privilege(namespace):
    require("setpriv")
    program = "from lightpace.host.tap import new_tap; new_tap('left').__enter__()"
    with pytest.raises(ToolError, match="CAP_NET_ADMIN"):
        namespace.run("setpriv", "--bounding-set=-net_admin", sys.executable, "-c", program)
