import pytest

from lightpace.defs.errors import InputError
from lightpace.defs.swift.records import check_fits
from lightpace.defs.swift.registers import register_map
from lightpace.defs.swift.settings import SwiftSettings


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"flows": 131072}, "swift.flows"),
        ({"flows": 1}, "swift.flows"),
        ({"min_cwnd": 0.0009}, "swift.min_cwnd"),
        ({"min_cwnd": 300}, "at most swift.max_cwnd"),
        ({"max_cwnd": 4096}, "swift.max_cwnd"),
        ({"fs_min": 256}, "less than swift.fs_max"),
        ({"fs_min": 255.9}, "too steep"),
        ({"base_target": "35ms"}, "swift.base_target = 35 ms: must be at most 34.3597 ms"),
        ({"per_hop": "135us"}, "swift.per_hop"),
        ({"tick": "1us"}, "swift.tick"),
        ({"beta": 1.1}, "swift.beta"),
    ],
)
def test_what_a_register_cannot_hold_is_refused_by_name(values, named):
    with pytest.raises(InputError, match=named):
        SwiftSettings(**values)


@pytest.mark.parametrize(
    "values",
    [
        {"ai": 63, "beta": 1, "max_mdf": 1, "max_cwnd": 4095, "rtt_gain": 1, "rto_factor": 15},
        {"ai": 0.0001, "beta": 0, "base_target": 0, "fs_range": 0, "min_rto": 0},
        {"tick": "131.072ns", "base_target": "500ms"},
    ],
)
def test_the_extremes_fit_their_registers(values):
    check_fits(SwiftSettings(**values).params())


def test_the_first_window_keeps_within_the_limits():
    assert SwiftSettings(min_cwnd=2).params().initial_cwnd == 2 << 20


def test_registers_stay_where_programs_expect_them():
    offsets = {register.name: register.offset for register in register_map(SwiftSettings())}
    params = """ai beta max_mdf base_target per_hop fs_range fs_alpha fs_offset endpoint_target
        endpoint_gain min_cwnd max_cwnd initial_cwnd initial_rtt rtt_gain min_rto rto_factor
        reset_timeouts cycles_per_tick cut_on_sack_loss one_way"""
    released = {name: 0x100 + 4 * index for index, name in enumerate(params.split())}
    released |= {"flows": 0x10, "events": 0x20, "timeouts": 0x28, "congested": 0x30}
    released |= {"interlock_cycles": 0x38}
    assert released.items() <= offsets.items()
