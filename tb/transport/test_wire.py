"""The packet formats, with tshark and the dissector as a second reading of them."""

import pytest

from lightpace.defs.int.settings import MODES, IntSettings
from lightpace.defs.int.wire import Hop
from lightpace.defs.transport import wire
from lightpace.defs.transport.wire import PacketType
from lightpace.host.wireshark import dissectors
from lightpace.sim.models.int import Source
from lightpace.sim.models.transport.packets import Route, build, crc_of, parse
from lightpace.sim.rigs.transport.pair import Opening, Pair
from lightpace.sim.rigs.transport.world import HEADER_BYTES, SENT, Conditions, Traffic
from tb.lib.captures import tshark, write_capture

SCRIPTS = [f"-Xlua_script:{path}" for path in dissectors()]
SHIM_BYTES = 16
CRC_STATUS = "lightpace.crc_status"


def frame(kind, window=128, payload=b"", ipv6=False, **fields):
    route = Route(source_mac=2, destination_mac=4, source_ip=1, destination_ip=2, ipv6=ipv6)
    return build(route, kind, window, payload, **fields)


def dissect(tmp_path, frames, names, others=()):
    write_capture(tmp_path / "capture.pcap", frames)
    fields = [*(f"lightpace.{name}" for name in names), *others, "_ws.lua.error"]
    rows = tshark(tmp_path / "capture.pcap", fields, *SCRIPTS)
    assert not any(row.pop("_ws.lua.error") for row in rows)
    return [{key.removeprefix("lightpace."): value for key, value in row.items()} for row in rows]


def test_headers_have_falcons_sizes_and_bit_positions():
    layouts = (wire.PUSH_DATA, wire.BACK, wire.NACK, wire.eack(32), wire.eack(128))
    assert [wire.size_of(layout) - SHIM_BYTES for layout in layouts] == [28, 32, 40, 72, 72]
    data = frame(
        PacketType.PUSH_DATA, payload=b"hi", connection=0xABCDEF, ack_request=1, psn=1, rsn=2
    )
    words = "10abcdef 0000004b 00000000 00000000 00000001 00000002 00000002 6869"
    assert data[wire.envelope_bytes(False) + SHIM_BYTES : -wire.CRC_BYTES] == bytes.fromhex(words)


def test_tshark_reads_what_the_gateware_sends(design, settings, tmp_path):
    traffic = Traffic(connections=2, messages=60, most_bytes=100)
    conditions = Conditions(delay=300, buffer_chance=0)
    opening = Opening(cwnd=8, ipv6=bool)
    pair = Pair(design, settings, traffic, conditions, opening=opening, trace_rows=9999)
    pair.run(3000)
    pair.set_conditions(Conditions(delay=300, drop=0.1))
    pair.finish()
    rows = pair.trace[pair.trace["what"] == SENT]
    assert rows["length"].max() <= HEADER_BYTES
    frames = [row["header"][: row["length"]].tobytes() for row in rows]
    names = ["type", "connection", "incarnation", "data_base", "psn", "rsn", "length", "t2", "code"]
    names += ["source", "slot"]
    shown = dissect(tmp_path, frames, names, ["ip.checksum.status", "ipv6.plen", CRC_STATUS])
    kinds = set()
    for data, row in zip(frames, shown, strict=True):
        packet = parse(data, settings.window)
        kinds.add((packet.kind, bool(row["ipv6.plen"])))
        assert row["ip.checksum.status"] == ("" if row["ipv6.plen"] else "1")
        assert row["crc_status"] == "1"
        assert [row[name] for name in names] == [str(packet.fields.get(name, "")) for name in names]
    assert len(kinds) == 2 * len(PacketType)


@pytest.mark.parametrize("window", [128, 512])
def test_the_dissector_lists_the_holes(tmp_path, window):
    ack = frame(
        PacketType.EACK, window, data_base=2**32 - 2, received=0b101010, hops=9, marks=12345
    )
    (row,) = dissect(tmp_path, [ack], ["missing", "hops", "marks"])
    assert row == {"missing": "4294967294,0,2", "hops": "9", "marks": "12345"}


def test_the_dissector_shows_failures(tmp_path):
    frames = [
        frame(PacketType.EACK, failed=1 << 63 | 0b101),
        frame(PacketType.PUSH_DATA, abort=1),
        frame(PacketType.NACK, code=wire.NackCode.ABORTED),
    ]
    failed, abort, nack = dissect(tmp_path, frames, ["failed_slot"], ["_ws.col.Info"])
    assert failed["failed_slot"] == "0,2,63" and failed["_ws.col.Info"].endswith("failed=0,2,63")
    assert abort["_ws.col.Info"].endswith("abort") and nack["_ws.col.Info"].endswith("Aborted")


@pytest.mark.parametrize("ipv6", [False, True])
def test_the_dissector_and_the_model_agree_on_what_the_crc_covers(tmp_path, ipv6):
    good = frame(PacketType.PUSH_DATA, payload=b"abcde", ipv6=ipv6)
    frames = [good[:at] + bytes([good[at] ^ 2]) + good[at + 1 :] for at in range(len(good))]
    verdicts = [row["crc_status"] for row in dissect(tmp_path, frames, ["crc_status"])]
    assert verdicts.count("1") > 14 and verdicts.count("0") > 50
    for data, verdict in zip(frames, verdicts, strict=True):
        assert verdict in ("", str(int(crc_of(data[:-4]) == data[-4:])))


@pytest.mark.parametrize("mode", MODES)
def test_the_dissector_reads_and_checks_a_packet_under_int(tmp_path, mode):
    # This node's ID stands where a packet without INT has Falcon's version, and looks like it.
    source, hop = Source(IntSettings(mode=mode, node_id=0x1000_0000)), Hop(*range(12))
    plain = [frame(PacketType.PUSH_DATA, payload=b"abcde", ipv6=v6, psn=7) for v6 in (False, True)]
    good = [source.process(data, hop).frame for data in plain]
    frames = good + [data.replace(b"abcde", b"abcdf") for data in good]
    rows = dissect(tmp_path, frames, ["connection", "psn", "crc_status"], ["int.node_id"])
    wanted = {"connection": "0", "psn": "7", "int.node_id": str(0x1000_0000)}
    assert rows == [wanted | {"crc_status": status} for status in "1100"]


def test_the_dissector_survives_packets_cut_anywhere(tmp_path):
    whole = [frame(kind, payload=b"abc" * (kind == PacketType.PUSH_DATA)) for kind in PacketType]
    frames = [data[:size] for data in whole for size in range(42, len(data) + 1)]
    assert dissect(tmp_path, frames, ["type"])[-1] == {"type": str(PacketType.EACK)}
