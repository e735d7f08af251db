"""The generated Verilog with Linux as router and as end hosts, and stock tshark as reader."""

import select
import socket
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from random import Random

import pytest
from scapy.layers.inet import TCP

from lightpace.defs.int.settings import IntSettings
from lightpace.defs.int.wire import Hop
from lightpace.sim.rigs.int.engines import RtlRole
from tb.int.frames import PAYLOAD, ipv6, udp
from tb.int.namespaces import FAR_MAC, Namespace, receive, send
from tb.lib.captures import tshark, write_capture
from tb.lib.command import lightpace

IOAM = IntSettings(ioam=True, ioam_namespace=123, ioam_trace_type=0xFAD000, hops=4)
HOSTS = {"left": ("10.0.0.1", "fd00::1"), "right": ("10.0.0.2", "fd00::2")}
FIRST, THIRD = Hop(*range(10, 22)), Hop(*range(30, 42))
WAIT_SECONDS = 0.05


@pytest.fixture
def namespace():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Namespace()))


def reach(inside, device, addresses):
    for address in addresses:
        neighbour = f"neighbour add {address} lladdr {FAR_MAC} dev {device}"
        inside.ip(f"route add {address} dev {device}", neighbour)


@pytest.fixture
def router(namespace):
    """IOAM node 7, between its interfaces 11 and 22."""
    inside = namespace()
    taps = {side: inside.tap(side) for side in HOSTS}
    for name in ("ipv4/ip_forward", "ipv6/conf/all/forwarding", "ipv6/conf/left/ioam6_enabled"):
        inside.sysctl(name, 1)
    for name, value in {"": 7, "conf/left/": 11, "conf/right/": 22}.items():
        inside.sysctl(f"ipv6/{name}ioam6_id", value)
        inside.sysctl(f"ipv6/{name}ioam6_id_wide", value)
    inside.ip("ioam namespace add 123")
    for side, addresses in HOSTS.items():
        reach(inside, side, addresses)
    return taps


def routed(router, frames):
    send(router["left"], frames)
    found = []
    for _ in range(200):
        select.select([router["right"]], [], [], WAIT_SECONDS)
        if len(found := found + receive(router["right"])) == len(frames):
            return found
    pytest.fail(f"Linux forwarded {len(found)} of {len(frames)} packets")


def through(role, settings, frames, hop):
    return RtlRole(role, settings).run(frames, [hop] * len(frames))


def read_by_tshark(path, fields):
    """Each field's numbers, first hop first; every packet must be sound and say the same."""
    names = [f"ipv6.opt.ioam.trace.{field}" for field in fields]
    sums = ["tcp.checksum.status", "udp.checksum.status"]
    rows = tshark(path, [*names, *sums, "_ws.expert.message"])
    assert all("".join(row[name] for name in sums) == "1" for row in rows)
    assert not any(row["_ws.expert.message"] for row in rows)
    (cells,) = {tuple(row[name] for name in names) for row in rows}
    numbers = ([int(text, 0) for text in reversed(cell.split(","))] for cell in cells)
    return dict(zip(fields, numbers, strict=True))


def test_linux_fills_the_slot_after_ours_and_we_the_one_after_its(router, tmp_path):
    plain = [bytes(ipv6() / udp()), bytes(ipv6() / TCP(dport=7777, flags="A") / PAYLOAD)]
    forwarded = routed(router, through("source", IOAM, plain, FIRST).frames)
    frames = through("transit", replace(IOAM, node_id=3), forwarded, THIRD).frames
    capture, unavailable = write_capture(tmp_path / "trace.pcap", frames), 0xFFFFFFFF
    wanted = {
        "ns": [123],
        "remlen": [11],
        "flag.o": [0],
        "node.id": [1, 7, 3],
        "node.hlim": [64, 64, 63, 63, 63, 63],
        "node.iif": [10, 11, 30],
        "node.eif": [11, 22, 31],
        "node.trdelay": [12, unavailable, 32],
        "node.id_wide": [1, 7, 3],
        "node.iif_wide": [17, 11, 37],
        "node.eif_wide": [18, 22, 38],
        "node.bufoccup": [21, unavailable, 41],
    }
    assert read_by_tshark(capture, list(wanted)) == wanted
    assert read_by_tshark(capture, ["node.qdepth"])["node.qdepth"][::2] == [14, 34]

    rows = lightpace("int", "decode", capture, "--json").json["records"]
    found = [(row["hop"], row["node_id"], row["egress_port"], row["latency"]) for row in rows]
    assert found == [(1, 1, 11, 12), (2, 7, 22, None), (3, 3, 31, 32)] * 2
    assert rows[1]["seconds"] > 0 and rows[2]["fraction"] == THIRD.ingress_time

    left = through("sink", IOAM, frames, Hop())
    assert left.frames == routed(router, plain)
    assert left.records == [frame[54:246] for frame in frames]


@pytest.mark.parametrize(("hops", "nodes"), [(1, [1]), (2, [1, 7])])
def test_whoever_finds_no_slot_sets_overflow(router, tmp_path, hops, nodes):
    settings = replace(IOAM, hops=hops)
    forwarded = routed(router, through("source", settings, [bytes(ipv6() / udp())], FIRST).frames)
    frames = through("transit", settings, forwarded, THIRD).frames
    assert (frames == forwarded) == (hops == 1)
    capture = write_capture(tmp_path / "trace.pcap", frames)
    assert read_by_tshark(capture, ["flag.o", "node.id"]) == {"flag.o": [1], "node.id": nodes}


@pytest.mark.parametrize(
    ("version", "settings"),
    [(4, IntSettings()), (6, IntSettings()), (6, IOAM)],
    ids=["4", "6", "ioam"],
)
def test_real_tcp_crosses_source_transit_and_sink_on_a_1500_network(
    namespace, router, version, settings
):
    family, taps, sockets = socket.AF_INET if version == 4 else socket.AF_INET6, {}, {}
    for (side, addresses), other in zip(HOSTS.items(), reversed(HOSTS.values()), strict=True):
        host = namespace()
        taps[side] = host.tap("host")
        host.ip(
            f"address add {addresses[0]} dev host", f"address add {addresses[1]} dev host nodad"
        )
        reach(host, "host", other)
        sockets[side] = host.call(socket.socket, family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    source, transit, sink = (RtlRole(role, settings) for role in ("source", "transit", "sink"))

    def carry():
        select.select([*taps.values(), *router.values()], [], [], WAIT_SECONDS)
        for start, roles, end in [
            (taps["left"], [source, transit], router["left"]),
            (router["right"], [sink], taps["right"]),
            (taps["right"], [], router["right"]),
            (router["left"], [], taps["left"]),
        ]:
            frames = receive(start)
            for role in roles:
                frames = frames and role.run(frames, [FIRST] * len(frames)).frames
            send(end, frames)

    message, sent, received, server = Random(1).randbytes(200_000), 0, b"", None
    with sockets["left"] as client, sockets["right"] as listener, ExitStack() as accepted:
        listener.bind(address := (HOSTS["right"][version == 6], 7777))
        listener.listen()
        client.connect_ex(address)
        for _ in range(300):
            carry()
            with suppress(BlockingIOError):
                sent += client.send(message[sent:])
            with suppress(BlockingIOError):
                server = server or accepted.enter_context(listener.accept()[0])
                received += server.recv(1 << 20, socket.MSG_DONTWAIT)
            if len(received) == len(message):
                break
    assert len(received) == len(message) and received == message
    counted = source.counters()
    assert counted["no_room"] > 100 and counted["pushed"] > 0
    assert sink.counters()["stripped"] == counted["pushed"] + counted["over_mtu"]
