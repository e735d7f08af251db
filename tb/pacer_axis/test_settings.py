import pytest

from lightpace.defs.errors import InputError
from lightpace.defs.pacer_axis.flow_hash import OTHER_FLOW, hashed_flow
from lightpace.defs.pacer_axis.registers import pacer_axis_registers
from lightpace.defs.pacer_axis.settings import PacerAxisSettings
from lightpace.files.config import load_config
from lightpace.hdl.export.package import by_table


def test_the_pacer_table_applies_and_a_manifest_keeps_the_two_apart():
    given = ["pacer.flows=4096", "pacer.flow_cap=9", "pacer_axis.width=128"]
    settings = load_config(None, given)[PacerAxisSettings]
    registers = pacer_axis_registers(settings)
    assert (registers["flows"].reset, registers["flow_cap"].reset) == (4096, 9)
    tables = by_table(settings)
    assert tables["pacer"]["flows"] == 4096 and "flows" not in tables["pacer_axis"]
    assert tables["pacer_axis"]["width"] == 128


@pytest.mark.parametrize("width", [64, 128, 256, 512, 1024, 2048])
def test_the_default_buffer_suits_every_width(width):
    settings = PacerAxisSettings(width=width)
    assert settings.cells >= max(512, 8 * settings.frame_cells)
    assert settings.scheduler.pool_shared > settings.cells
    assert not settings.scheduler.pool_is_rationed


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"buffer": "100kB"}, "pacer_axis.buffer.*power of two"),
        ({"buffer": "16KiB"}, "pacer_axis.buffer.*must be from"),
        ({"buffer": "16MiB"}, "pacer_axis.buffer.*must be from"),
        ({"descriptors": 100}, "pacer.descriptors = 100.*1024"),
        ({"at_cap": "mark"}, "stall, drop"),
    ],
)
def test_refusals_name_the_setting(values, message):
    with pytest.raises(InputError, match=message):
        PacerAxisSettings(**values)


def test_the_hash_spreads_flows_and_keeps_one_for_other_frames():
    flows = {hashed_flow(16, "10.0.0.1", "10.0.0.2", 17, (port, 4791)) for port in range(1000)}
    assert flows == set(range(16)) - {OTHER_FLOW}
    with pytest.raises(InputError, match=r"10\.0\.0"):
        hashed_flow(16, "10.0.0", "10.0.0.2", 17)
