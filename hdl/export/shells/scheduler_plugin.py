"""The plug-in that replaces Corundum's transmit scheduler."""

from dataclasses import replace

from ....defs import corundum
from ....defs.config import Config
from ....defs.pacer.settings import PacerSettings
from ..cores import pacer
from ..verilog import wrap
from . import corundum_pins
from .exported import Exported
from .plugin import Plugin, refuse_times
from .port_meter import MeteredPacer
from .scheduler import GUESS_BITS, TAG_BITS, CorundumScheduler

_NOTE = """\
**In Corundum** this pacer is inside `mqnic_tx_scheduler_block`, and a flow is a transmit queue.
Copy this folder, as `lightpace`, beside the board's build folder, and there run
`make CONFIG=lightpace/corundum.mk`. The registers are in the upper half of the scheduler's own, in
the first BAR. The ports below, like the `.core` file, are the inner pacer's."""


class SchedulerPlugin(Plugin):
    top = "mqnic_tx_scheduler_block"

    def __init__(self, name: str, config: Config) -> None:
        super().__init__(name, config)
        given = config.given.get(PacerSettings.TABLE, {})
        asked = PacerSettings.from_mapping({"flows": corundum.QUEUES} | given)
        refuse_times(asked, name)
        settings = replace(asked, flows=asked.table_depth, tag_bits=GUESS_BITS)
        core = replace(
            pacer.CORE,
            build=MeteredPacer,
            note=_NOTE,
            variant=name,
        )
        self.cores = {"pacer": Exported(core, settings, self.options)}

    def glue(self) -> dict[str, str]:
        top, core = self.module_name("corundum_scheduler"), self.cores["pacer"]
        scheduler = wrap(CorundumScheduler(core), top, "Corundum's transmit queues, paced")
        return self.with_hooks(
            {f"{top}.v": scheduler.verilog},
            ("corundum.mk", "corundum_scheduler.mk"),
            scheduler=scheduler,
            settings=core.settings,
            tag_bits=TAG_BITS,
            blocks=corundum,
            pins=corundum_pins,
        )
