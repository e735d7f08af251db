"""The plug-in that makes the NIC Corundum's application block."""

import re
from dataclasses import replace

from ....defs.config import Config
from ....defs.nic.registers import NIC_ADDRESS_BITS
from ....defs.nic.settings import NicSettings
from ..core import Core
from ..cores.nic import host_library
from ..verilog import wrap
from . import corundum_pins, dma_bridge
from .corundum_nic import CorundumNic
from .exported import Exported
from .plugin import CORUNDUM_APP_HOOKS, Plugin, refuse_times

_FIXED = {"host": True, "width": dma_bridge.WIDTH, "reports": False}
_NOTE = """\
**In Corundum** this core is inside `mqnic_app_block`, the top of this folder. Copy the folder, as
`lightpace`, beside the board's build folder, and there run `make CONFIG=lightpace/corundum.mk`.
That switches the application block on, with `APP_ID` 0x4C504345. The build must have a 100G port,
a 512-bit PCIe interface and this clock.

The registers start the application BAR (`resource2`, or `/dev/mqnicN`), and programs use them
through `lightpace_verbs.h`. The ports below, like the `.core` file, are the inner core's: `m_axi`
goes to Corundum's DMA engine, and the frames share its first network port. `irq` does not reach
the host, so poll."""


_PIN_NAMES = {
    r"s_axil_(\w+)": r"s_axil_app_ctrl_\1",
    r"m_(read|write)_(\w+)": r"m_axis_data_dma_\1_desc_\2",
    r"(read|write)_(status_\w+)": r"s_axis_data_dma_\1_desc_\2",
    r"filled": r"data_dma_ram_wr_done",
    r"s_fill_(\d)_(\w+)": r"data_dma_ram_wr_cmd_\2 \1",
    r"s_drain_(\d)_(\w+)": r"data_dma_ram_rd_cmd_\2 \1",
    r"m_drained_(\d)_(\w+)": r"data_dma_ram_rd_resp_\2 \1",
    r"([sm])_axis_(\w+)": r"\1_axis_sync_\2 0",
}
"""From our ports to Corundum's, and which of its segments or network ports."""


def _pin_of(port: str) -> corundum_pins.Pin:
    pattern = next(pattern for pattern in _PIN_NAMES if re.fullmatch(pattern, port))
    name, _, index = re.sub(pattern, _PIN_NAMES[pattern], port).partition(" ")
    pins = corundum_pins.pin_groups("sync", has_dma=True)["used"]
    pin = next(pin for pin in pins if pin.name == name)
    return replace(pin, name=corundum_pins.lane(pin, index)) if index else pin


class NicPlugin(Plugin):
    top = "mqnic_app_block"

    def __init__(self, name: str, config: Config, core: Core[NicSettings]) -> None:
        super().__init__(name, config)
        given = config.given.get(NicSettings.TABLE, {})
        refuse_times(config[NicSettings], name)
        settings = config.updated({NicSettings.TABLE: {"host": True, **given}})[NicSettings]
        for key, value in _FIXED.items():
            if getattr(settings, key) != value:
                raise settings.refusal(
                    key, f"must be {settings.rules()[key].show(value)} in {name}"
                )
        # Corundum has its own crossing to the MAC.
        core = replace(core, extras=host_library, note=f"{_NOTE}\n\n{core.note}".strip())
        self.cores = {"nic": Exported(core, settings, self.options)}

    def glue(self) -> dict[str, str]:
        top, core = self.module_name("corundum_nic"), self.cores["nic"]
        port = wrap(CorundumNic(core), top, "The NIC, on Corundum's DMA engine and first port")
        return self.with_hooks(
            {f"{top}.v": port.verilog},
            CORUNDUM_APP_HOOKS,
            "mqnic_app_block_nic.v",
            port=port,
            port_pins={each.name: _pin_of(each.name) for each in port.ports},
            settings=core.settings,
            pins=corundum_pins,
            bridge=dma_bridge,
            address_bits=NIC_ADDRESS_BITS,
            enables=("APP_DMA_ENABLE", "APP_AXIS_SYNC_ENABLE"),
        )
