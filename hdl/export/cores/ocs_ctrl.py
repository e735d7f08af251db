"""``ocs-ctrl``."""

from ....defs.ocs.registers import ocs_registers
from ....defs.ocs.settings import OcsSettings
from ...ocs_ctrl.core import OcsCtrl
from ..core import Core

CORE = Core(
    name="ocs-ctrl",
    summary="Mirror servo of an optical circuit switch",
    settings=OcsSettings,
    build=OcsCtrl,
    registers=ocs_registers,
    clock_hz=lambda settings: settings.clock,
    small={"ports": 3, "clock": 25e6},
)
