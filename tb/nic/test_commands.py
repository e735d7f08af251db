"""Settings, the driver and the commands. A file of reset values stands in for a card."""

import json
from dataclasses import replace

import pytest

from lightpace.defs.config import Config
from lightpace.defs.egress.settings import EgressSettings
from lightpace.defs.errors import InputError
from lightpace.defs.hpcc.settings import HpccSettings
from lightpace.defs.nic.parts import parts_of
from lightpace.defs.nic.registers import BASES, PARTS, part_registers, register_map
from lightpace.defs.nic.settings import NicSettings
from lightpace.files.rules import load_rule
from lightpace.hdl.export.cores.nic import CORE
from lightpace.hdl.export.package import manifest
from lightpace.host.bar import open_bar
from lightpace.host.bus import Window
from lightpace.host.nic import NicDriver
from lightpace.sim.runs.cores import choose, left_to_the_driver
from lightpace.sim.runs.hpcc.rule import hpcc_rule
from tb.lib.bar import memory_after_reset
from tb.lib.command import lightpace
from tb.lib.data import EXAMPLES
from tb.nic.suite import SMALL

OWN_RULE = EXAMPLES / "aimd_rule.py"
OFFSET = 0x1000


class Card:
    def __init__(self, folder, settings=SMALL, rule=None):
        self.bar, self.manifest = folder / "resource2", folder / "manifest.json"
        self.bar.write_bytes(memory_after_reset([register_map(settings, rule)], OFFSET))
        self.manifest.write_text(manifest("nic", "lightpace_nic", [settings], {}))

    def ctl(self, *arguments):
        place = ("--device", self.bar, "--offset", OFFSET, "--config", self.manifest)
        return lightpace("ctl", *arguments, *place, "--json")

    def read(self, *names):
        return list(self.ctl("read", *names).json.values())


@pytest.fixture
def card(tmp_path):
    return Card(tmp_path)


def test_each_part_keeps_its_own_map_on_its_page():
    whole = register_map(SMALL)
    for part, page in part_registers(SMALL).items():
        for register in page:
            moved = whole[f"{part.replace('-', '_')}_{register.name}"]
            assert (moved.offset - BASES[part], moved.fields) == (register.offset, register.fields)


def test_identify_lists_the_nic_and_its_parts(card):
    found = [
        (c["core"], c["type"], c["settings_match"]) for c in card.ctl("identify").json["cores"]
    ]
    types = ["LNIC", "XPRT", "CCRL", "PACE", "MPTH", "INTS", "INTK"]
    assert found == [(name, code, True) for name, code in zip(["nic", *PARTS], types, strict=True)]


def test_without_int_cores_the_other_pages_stay_and_ints_are_left_alone(tmp_path):
    bare = replace(SMALL, cc="swift", reports=False, int_cores=False, host=True)
    card = Card(tmp_path, bare)
    found = card.ctl("identify").json["cores"]
    assert [core["core"] for core in found] == ["nic", *PARTS[:4], "host"]
    assert all(core["settings_match"] for core in found)
    assert card.ctl("configure", "--set=transport.backoff=2", "--set=int.dscp=5").status == 0
    assert card.read("transport_backoff") == [2]
    assert not any(card.bar.read_bytes()[OFFSET:][BASES["int-source"] : BASES["host"]])


def test_cc_says_what_the_card_was_generated_with(card):
    card.manifest.write_text(manifest("nic", "lightpace_nic", [replace(SMALL, cc="swift")], {}))
    assert not card.ctl("identify").json["cores"][0]["settings_match"]
    assert card.ctl("identify", "--cc", "hpcc").json["cores"][0]["settings_match"]
    before = card.bar.read_bytes()
    done = card.ctl("configure", "--cc", OWN_RULE)
    assert done.status == 2 and "generated with hpcc, not the rule" in done.stderr
    assert card.bar.read_bytes() == before


def test_a_register_has_one_name_in_the_nic_and_one_in_its_part(card):
    card.ctl("write", "eta=1234", "--core", "swift")
    assert card.read("swift_eta") == [1234]
    rows = [(row["core"], row["counter"]) for row in card.ctl("counters").json["counters"]]
    assert {("nic", "dropped"), ("transport", "probes")} <= set(rows)
    assert ("nic", "transport_probes") not in rows


def test_configure_writes_every_table(card):
    changes = ["hpcc.eta=0.5", "multipath.mode=plb", "int.node_id=7", "transport.backoff=2"]
    changes += ["nic.pfc=false", "pacer.burst=100"]
    assert card.ctl("configure", *(f"--set={change}" for change in changes)).status == 0
    names = ["swift_eta", "multipath_mode", "int_source_node_id", "transport_backoff", "pfc_obey"]
    assert card.read(*names, "pacer_burst") == [32768, 2, 7, 2, 0, 100]
    assert card.read("int_source_control", "int_sink_control") == [1, 7]


def test_ctl_int_keeps_the_echo_and_the_cards_mtu(card):
    card.ctl("write", "int_source_mtu=1500")
    card.ctl("int")
    names = ["int_sink_control.records", "int_source_instructions", "int_source_mtu"]
    assert card.read(*names) == [1, 0xB100, 1500]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("nic.connections=32", "generated with 16"),
        ("nic.cc=swift", "generated with hpcc"),
        ("nic.cc_tick=16.384ns", "nic.cc_tick"),
        ("int.dscp=5", "add 5:3 to nic.dscp_map"),
        ("int.instructions=0xB000", "HPCC needs"),
        ("int.sample_every=2", "must be 1"),
        ("nic.telemetry=false", "must be true"),
        ("int.watch=tcp", "must be empty"),
        ("pacer.timed=true", "set nic.timed"),
        ("int.hops=1", "at least 2"),
        ("int.mtu=1000", "int.mtu"),
        ("int.dscp=48", "must differ from nic.data_dscp"),
        ("multipath.weights=1,1,1,1,1", "multipath.weights"),
    ],
)
def test_a_refused_configuration_writes_nothing(card, change, message):
    before = card.bar.read_bytes()
    done = card.ctl("configure", "--set", change, "--set", "nic.watchdog=1ms")
    assert done.status == 2 and message in done.stderr
    assert card.bar.read_bytes() == before


def test_ints_port_must_not_be_the_transports(card):
    done = card.ctl("configure", "--set=int.mode=udp-port", f"--set=int.udp_port={SMALL.udp_port}")
    assert done.status == 2 and "must differ from nic.udp_port" in done.stderr


def test_a_rule_that_ctl_does_not_know_is_left_alone(tmp_path):
    card = Card(tmp_path, rule=load_rule(OWN_RULE))
    before = card.read("rule", "swift_first_parameter")
    assert "swift" not in card.ctl("configure").json["configured"]
    assert card.read("rule", "swift_first_parameter") == before and before[0] == 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"width": 128}, "nic.width = 128"),
        ({"width": 256}, "nic.rate = .* more than nic.width"),
        ({"width": 2048, "rate": "400G"}, "nic.receive_buffer = .* raise it to 512KiB"),
        ({"width": 1024, "host": True}, "nic.width = 1024: .* with nic.host"),
        ({"timed": True, "host": True}, "nic.timed = true: .* with nic.host"),
        ({"int_cores": False, "cc": "hpcc"}, "nic.int_cores = false: .* HPCC"),
        ({"int_cores": False, "reports": True}, "nic.int_cores = false: .* nic.reports"),
        ({"cable": 2000}, "nic.receive_buffer = .* headroom"),
        ({"receive_buffer": "16KiB", "pfc": False}, "for nic.mtu"),
        ({"data_dscp": 0}, "add 0:3 to nic.dscp_map"),
        ({"clock": "1GHz", "cc_tick": "131.072ns"}, "nic.cc_tick = .* nic.clock"),
        ({"ack_dscp": 27}, "ACKs do not stop"),
        ({"dscp_map": "23:9"}, "nic.dscp_map"),
    ],
)
def test_settings_that_cannot_work_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        NicSettings.from_mapping(values)


def test_generating_a_nic_with_the_pacers_timed_names_the_nics(tmp_path):
    done = lightpace("generate", "nic", "-o", tmp_path / "nic", "--set", "pacer.timed=true")
    assert done.status == 2 and "set nic.timed" in done.stderr


def test_without_pfc_data_of_any_class_has_the_large_buffer():
    assert NicSettings(pfc=False, data_dscp=0).data_classes == 0b1011_1111
    assert NicSettings(pfc=False, data_dscp=0, ack_dscp=0).data_classes == 0xFF


def test_a_given_rule_keeps_its_parameters_though_it_shares_hpccs_registers(card):
    rule = hpcc_rule(HpccSettings(eta=0.5))
    with open_bar(card.bar) as bar:
        driver = NicDriver(Window(bar, OFFSET), rule)
        driver.configure(Config({"nic": CORE.small}), path_table=False)
    assert card.read("swift_eta") == [32768]


def test_cc_picks_the_rule_and_the_manifest_keeps_it():
    config = Config({"transport": {"connections": 64}, "hpcc": {"eta": 0.5}})
    core, settings = choose("nic", "hpcc", config)
    assert (core, settings.connections) == (CORE, 64)
    assert left_to_the_driver(core, config) == ["hpcc"]
    recorded = json.loads(manifest("nic", "lightpace_nic", [settings], {}))["settings"]
    assert choose("nic", None, Config(recorded))[1] == settings
    assert core.registers(settings)["rule"].reset == 1

    core, settings = choose("nic", str(OWN_RULE), config)
    assert core.registers(settings)["rule"].reset == 2
    core, settings = choose("swift", "hpcc", config)
    assert core.registers(settings)["eta"].reset == 32768
    for name, cc, reason in (("pacer", "hpcc", "--cc"), ("nic", "reno", "unknown rule 'reno'")):
        with pytest.raises(InputError, match=reason):
            choose(name, cc, config)


@pytest.mark.parametrize("mtu", [256, 4096, 8192])
def test_the_int_mtu_follows_the_nics_own(mtu):
    nic = NicSettings(mtu=mtu, receive_buffer=256 << 10)
    assert parts_of(nic).int.mtu == nic.port.mtu - 14 > mtu + 1024
    assert parts_of(nic, Config({"int": {"mtu": 9000}})).int.mtu == 9000


def test_a_default_egress_treats_a_default_nics_data_as_lossless():
    nic, port = NicSettings(), EgressSettings()
    for dscp in (nic.data_dscp, parts_of(nic).int.dscp):
        assert port.lossless_mask >> port.dscp_classes[dscp] & 1
