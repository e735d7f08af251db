"""``ocs-ctrl``."""

from ....defs.ocs import chips
from ....defs.ocs.registers import ocs_registers
from ....defs.ocs.settings import OcsSettings
from ...ocs.core import OcsCtrl
from ..core import Core
from ..render import render


def _ns(seconds: float) -> float:
    return round(seconds * 1e9, 1)


def _spi_constraints(settings: OcsSettings) -> str:
    dac = {
        "chip": settings.dac.upper(),
        "clock": "dac_sclk",
        "outputs": "dac_sync_n dac_din*",
        "half": settings.dac_half_cycles,
        "edge": " -clock_fall" * (settings.dac_sample_edge == "falling"),
        "setup_ns": _ns(settings.chip.setup_seconds),
        "hold_ns": _ns(settings.chip.hold_seconds),
    }
    adc = {
        "chip": "AD7490",
        "clock": "adc_sclk",
        "outputs": "adc_cs_n adc_din",
        "half": settings.adc_half_cycles,
        "edge": " -clock_fall",
        **dict.fromkeys(("setup_ns", "hold_ns"), _ns(chips.ADC_SETUP_SECONDS)),
    }
    period = 2 * settings.adc_half_cycles
    return render(
        "spi.xdc",
        buses=[dac, adc],
        adc_period=period,
        access_ns=_ns(chips.ADC_ACCESS_SECONDS),
        dout_hold_ns=_ns(chips.ADC_HOLD_SECONDS),
        spare_ns=_ns(period / settings.clock - chips.ADC_ACCESS_SECONDS),
    ).rstrip()


CORE = Core(
    name="ocs-ctrl",
    summary="Mirror servo of an optical circuit switch",
    settings=OcsSettings,
    build=OcsCtrl,
    registers=ocs_registers,
    clock_hz=lambda settings: settings.clock,
    constraints=_spi_constraints,
    small={"ports": 3, "clock": 25e6},
)
