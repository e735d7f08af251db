"""The port's models and settings against vectors and cases worked by hand."""

import random

import numpy as np
import pytest
from numba import njit
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

from lightpace.defs.egress import headroom
from lightpace.defs.egress.settings import EgressSettings
from lightpace.defs.egress.wire import QUANTUM_BITS
from lightpace.defs.errors import InputError
from lightpace.hdl.export.cores.egress import CORE
from lightpace.hdl.export.ports import ports_of
from lightpace.sim.jit import prepare
from lightpace.sim.models.egress import buffer, scheduling
from lightpace.sim.models.egress.frames import class_of, marked, pfc_frame, read_pfc
from lightpace.sim.rigs.egress.traffic import ipv4_frame
from tb.egress.order import sending_order

ETHERNET = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def test_a_pfc_frame_equals_the_published_vector():
    vector = "0180c2000001 020000000001 8808 0101 0008 0000 0000 0000 ffff" + "0000" * 4
    frame = bytes.fromhex(vector) + bytes(26)
    assert pfc_frame(0x020000000001, {3: 0xFFFF}) == frame
    assert read_pfc(frame) == {3: 0xFFFF}
    assert pytest.approx(335.5e-6, rel=1e-3) == 0xFFFF * QUANTUM_BITS / 100e9


@pytest.mark.parametrize("link", [ETHERNET, ETHERNET / Dot1Q(prio=5)], ids=["plain", "tagged"])
@pytest.mark.parametrize(("before", "after"), [(0, 0), (1, 3), (2, 3), (3, 3)])
def test_marks_equal_frames_that_scapy_builds_marked(link, before, after):
    for serial in range(0, 65536, 257):
        v4 = [link / IP(tos=104 | ecn, id=serial, src="192.0.2.1") for ecn in (before, after)]
        assert marked(bytes(v4[0])) == bytes(v4[1])
    v6 = [link / IPv6(tc=104 | ecn, fl=0xFFFFF, src="::1") / UDP() for ecn in (before, after)]
    assert marked(bytes(v6[0])) == bytes(v6[1])


def test_classes_come_from_the_trusted_field_then_the_other_then_the_default():
    ip, payload = IP(tos=26 << 2, src="192.0.2.1"), bytes(40)
    packets = [
        Dot1Q(prio=5) / ip,
        ip,
        IPv6(tc=46 << 2, src="::1"),
        Dot1Q(prio=6) / payload,
        payload,
    ]
    frames = [bytes(ETHERNET / packet) for packet in packets] + [pfc_frame(1, {})]
    by_vlan = EgressSettings(default_class=1)
    by_dscp = EgressSettings(trust="dscp", dscp_map="26:4")
    assert [class_of(frame, by_vlan) for frame in frames] == [5, 3, 5, 6, 1, None]
    assert [class_of(frame, by_dscp) for frame in frames] == [4, 4, 5, 6, 0, None]


@pytest.mark.parametrize("cell", [32, 64, 128, 256])
def test_no_length_wastes_more_buffer_than_the_worst(cell):
    waste = {n: headroom.stored_bytes(n, cell) / (n + 24) for n in range(60, 16_000)}
    assert headroom.worst_length(cell) == max(waste, key=waste.get)


def test_headroom_worked_by_hand():
    # 100 m is 1 us there and back; with 250 ns and 394 quanta that is 40,841 B at 100G. A frame
    # of 9,216 B and two pause frames make 50,249 B: 565 frames of 65 B, in two cells each.
    assert EgressSettings().headroom_bytes == 565 * 128 + 9216 + 10 * 64


def test_strict_classes_go_first_and_the_others_share_by_weight():
    settings = EgressSettings(mtu=1536, weights="1,3,1,1,1,1,0,0")
    backlog = [ipv4_frame(length, number) for number, length in ((0, 1000), (1, 232)) * 1000]
    order = sending_order(settings, [[*backlog, ipv4_frame(64, 6), ipv4_frame(64, 7)]])
    classes = [class_of(frame, settings) for _, frame in order]
    assert classes[:2] == [7, 6]
    ends = [n for n in range(500, 1000) if classes[n - 1 : n + 1] == [1, 0]]
    rounds = classes[: ends[-1]]
    assert rounds.count(1) * 256 / (rounds.count(0) * 1024) == pytest.approx(3, rel=0.02)


def test_the_rules_compile_to_the_same_results():
    def every_rule(a, b, c, weights, credits):
        chosen = scheduling.next_class(a & 0xFF | 1, weights, b & 7, credits)
        turn, credit = scheduling.charge(chosen, c, weights, b & 7, credits, 16384)
        flags = buffer.admits(a, b, c, 64), buffer.wants_pause(a & 1 == 1, a, b, c)
        room = headroom.headroom_bytes(100e9, a * 1e-9, c, 64)
        use = buffer.next_utilisation(a, b, c)
        return chosen, turn, credit, flags, buffer.marks(a, b - c, b, c), room, use

    prepare(every_rule)
    compiled, rng = njit(every_rule), random.Random(1)
    for _ in range(500):
        arrays = (np.array([rng.randint(low, 2) for _ in range(8)]) for low in (0, -2))
        arguments = (*(rng.randrange(20_000) for _ in range(3)), *arrays)
        assert compiled(*arguments) == every_rule(*arguments)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": 9}, "egress.inputs = 9: must be from 1 to 8"),
        ({"width": 128}, "egress.width"),
        ({"cable": "2km"}, "egress.lossless_buffer.*must be at least"),
        ({"lossy_buffer": "8KiB"}, "egress.lossy_buffer.*egress.mtu"),
        ({"rate": "400G"}, "egress.rate.*more than"),
        ({"lossless": "3,8"}, "egress.lossless.*from 0 to 7"),
        ({"weights": "1,2"}, "must list 8 weights"),
        ({"dscp_map": "26:9"}, "egress.dscp_map"),
        ({"pause_quanta": 10}, "refreshed in time"),
        ({"rate": "1G", "window": 64}, "egress.window.*128 B"),
        ({"mac": "02:00"}, "egress.mac"),
    ],
)
def test_bad_settings_are_refused_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        EgressSettings(**changes)


def test_a_single_class_may_be_given_as_a_number():
    assert EgressSettings(lossless=4, ecn=[3, 4]) == EgressSettings(lossless="4", ecn="3,4")


@pytest.mark.parametrize(
    "extremes",
    [
        {"inputs": 8, "width": 2048, "rate": "400G", "lossless_buffer": "1MiB", "mtu": 16_000},
        {"inputs": 1, "width": 256, "rate": "1G", "lossless": "none", "mtu": 256, "window": 512},
    ],
)
def test_the_extremes_have_ports_and_registers(extremes):
    settings = EgressSettings(**extremes, lossy_buffer=32768)
    names = {port.name for port in ports_of(CORE.build(settings))}
    assert {f"s_axis_{settings.inputs - 1}_tdata", "m_pause_0_tvalid", "hop_latency"} <= names
    assert f"dropped_{settings.inputs - 1}" in CORE.registers(settings)
