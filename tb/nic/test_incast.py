"""Three generated NICs send to a fourth through the generated port and INT transit."""

import pytest

from lightpace.defs.config import Config
from lightpace.defs.errors import InputError
from lightpace.hdl.export.cores.nic import CORE
from lightpace.sim.bench.nic import experiments
from lightpace.sim.rigs.nic.incast import Designs, Incast, scenario
from tb.lib.command import lightpace

pytestmark = pytest.mark.slow  # each build of the NIC takes two minutes

PORT = {"width": 256, "rate": "25G", "mtu": 1536, "lossless_buffer": "32KiB"}
SMALL = scenario(
    Config({"nic": CORE.small, "egress": PORT, "nic_bench": {"senders": 3, "size": "96kB"}})
)
# The cables are as long as the defaults allow.
DEFAULT = Config({"nic_bench": {"senders": 2, "link_delay": "490ns"}})
FAULTS = ("wrong_bytes", "failed_completions", "drops", "retransmits")


@pytest.fixture(scope="module")
def designs():
    return Designs.of(SMALL)


def test_the_hops_queue_depth_paces_the_senders_as_the_simulator_expects(designs):
    seen = experiments.closed_loop(SMALL, designs)
    assert [seen[name] for name in (*FAULTS, "wrong_echoes")] == [0] * 5
    assert seen["acks"] == 3 * 94 and seen["deepest_echo_bytes"] > 20_000
    assert 0 < seen["first_queue_echo_us"] <= seen["first_difference_us"]
    assert seen["offered_gbps_after_echo"] < 0.8 * seen["control_offered_gbps_after_echo"]
    assert seen["mean_wait_us"] < seen["control_mean_wait_us"] / 2
    assert abs(seen["simulator_error_percent"]) < 5


def test_pauses_carry_a_slow_memory_back_to_the_senders(designs):
    seen = experiments.slow_receiver(SMALL, designs)
    assert [seen[name] for name in FAULTS] == [0] * 4
    assert seen["receiver_pauses"] and seen["port_pauses"]


def test_priorities_and_weights_share_a_nics_line(designs):
    # At this rate HPCC's gaps are shorter than a frame, so only the line holds a connection back.
    seen = experiments.shared_line(SMALL.updated({"hpcc": {"rate": "400G"}}), designs)
    assert seen["priority_share"] > 0.85
    assert seen["two_thirds_by_weight_share"] == pytest.approx(2 / 3, abs=0.07)


def test_without_pfc_frames_are_lost_but_no_byte(designs):
    run = Incast(SMALL.updated({"nic": {"pfc": False}, "swift": {"min_cwnd": 14}}), designs)
    run.receiver.memory.state["write_cycles"] = 4
    faults = run.run().faults()
    assert faults["drops"] and run.total("transport_retransmits")
    assert faults["wrong_bytes"] == faults["failed_completions"] == 0


def test_nics_without_int_cores_fill_the_line_and_obey_pauses():
    bare = SMALL.updated({"nic": {"cc": "swift", "reports": False, "int_cores": False}})
    designs = Designs.of(bare)
    seen = experiments.from_window(bare, designs, 16)
    assert [seen[name] for name in FAULTS] == [0] * 4
    assert abs(seen["simulator_error_percent"]) < 5
    seen = experiments.slow_receiver(bare, designs)
    assert [seen[name] for name in FAULTS] == [0] * 4 and seen["receiver_pauses"]


def test_default_nics_lose_nothing_through_a_default_port():
    run = Incast(DEFAULT, Designs.of(DEFAULT)).run(cwnd=64)
    assert not any(run.faults().values()) and run.switch.egress.totals()["pauses_sent"]


def test_paused_nics_send_nothing_again_and_go_on_when_the_stall_ends():
    seen = experiments.stalled_receiver(DEFAULT, Designs.of(DEFAULT), 64, 2e-3)
    assert [seen[name] for name in FAULTS] == [0] * 4 and seen["receiver_pauses"]
    assert seen["sending_us"] < 100 and seen["rest_us"] < 200


def test_messages_must_fit_the_address_space(designs):
    with pytest.raises(InputError, match=r"nic\.address_bits"):
        Incast(SMALL.updated({"nic_bench": {"size": "1MB"}}), designs)


def test_ctl_works_on_the_simulated_core():
    sizes = [f"--set=nic.{key}={value}" for key, value in CORE.small.items()]
    cores = lightpace("ctl", "identify", "--sim", "nic", *sizes, "--json").json["cores"]
    assert len(cores) == 7 and all(core["settings_match"] for core in cores)
    assert lightpace("ctl", "configure", "--sim", "nic", *sizes).status == 0
