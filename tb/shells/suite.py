import re
from dataclasses import dataclass, field, replace

from lightpace.defs.config import Config
from lightpace.defs.nic.settings import NicSettings
from lightpace.defs.pacer.settings import PacerSettings
from lightpace.defs.pacer_axis.settings import PacerAxisSettings
from lightpace.hdl.export.core import find_core
from lightpace.hdl.export.ports import ports_of
from lightpace.hdl.export.shells.plugins import find_plugin
from lightpace.hdl.export.verilog import Design
from lightpace.sim.rtl.designs import cached_design
from tb.lib.regression import Bench
from tb.verbs import rig as verbs


@dataclass(frozen=True)
class PluginBench(Bench):
    """``core`` names the shell. The Verilog is the plug-in's, with ``parameters`` for defaults."""

    parameters: dict[str, int] = field(default_factory=dict)

    def design(self):
        table = self.settings.TABLE
        config = Config({table: self.settings.as_dict(), "int": {"watch_entries": 1}})
        plugin = find_plugin(find_core(table), self.core, config)
        glue = {name: text for name, text in plugin.glue().items() if name.endswith(".v")}
        top = glue.pop(f"{plugin.top}.v")
        for name, value in self.parameters.items():
            top = re.sub(rf"(parameter {name} = )\d+", rf"\g<1>{value}", top)
        return Design(plugin.top, self.with_cores(plugin, top) + "".join(glue.values()), ())

    def with_cores(self, plugin, top):
        return top + "".join(
            cached_design(c.core, c.settings).verilog for c in plugin.cores.values()
        )


class HollowBench(PluginBench):
    """The NIC's module is empty, and the bench has its ports under names that start ``nic_``."""

    def with_cores(self, plugin, top):
        nic = plugin.cores["nic"]
        declared, outer, inner = "", "", ""
        for port in ports_of(nic.interface()):
            bits, twin = f"[{port.width - 1}:0]", f"{plugin.top}.nic_{port.name}"
            declared += f", {'input' if port.is_input else 'output'} {bits} {port.name}"
            outer += f"reg {bits} nic_{port.name}{'' if port.is_input else ' = 0'};\n"
            inner += "assign {} = {};\n".format(*(twin, port.name)[:: 1 if port.is_input else -1])
        hollow = f"module {nic.top} (input clk, input rst{declared});\n{inner}endmodule\n"
        return top.replace("endmodule", f"{outer}endmodule") + hollow


class SchedulerBench(PluginBench):
    """The pacer's ports show under names that start ``pacer_``.

    While ``pacer_is_played``, the bench drives its streams in its place. ``more_tags`` doubles
    Corundum's default of 32 tags.
    """

    def with_cores(self, plugin, top):
        pacer = plugin.cores["pacer"]
        declared, pins, outer, inner = "", "", "reg pacer_is_played = 0, more_tags = 0;\n", ""
        is_played = f"{plugin.top}.pacer_is_played"
        for port in ports_of(pacer.interface()):
            name, bits = port.name, f"[{port.width - 1}:0]"
            twin, own = f"{plugin.top}.pacer_{name}", name
            declared += f", {'input' if port.is_input else 'output'} {bits} {name}"
            if port.is_input:
                outer += f"wire {bits} pacer_{name};\n"
                inner += f"assign {twin} = {name};\n"
            elif name.startswith(("s_descriptor", "m_")):
                outer += f"reg {bits} pacer_{name} = 0;\n"
                own = f"own_{name}"
                inner += f"wire {bits} {own}; assign {name} = {is_played} ? {twin} : {own};\n"
            if name == "s_descriptor_valid":
                own += f" & !{is_played}"
            pins += f", .{name}({own})"
        real = cached_design(pacer.core, pacer.settings).verilog
        real = re.sub(rf"(?<=^module {pacer.top})\b", "__real", real, flags=re.MULTILINE)
        inner += f"{pacer.top}__real pacer (.clk(clk), .rst(rst){pins});\n"
        shim = f"module {pacer.top} (input clk, input rst{declared});\n{inner}endmodule\n"
        top = top.replace(".tags(TAGS)", ".tags(TAGS >> !more_tags)")
        top = top.replace("parameter TX_REQ_TAG_WIDTH = 5", "parameter TX_REQ_TAG_WIDTH = 6")
        return top.replace("endmodule", f"{outer}endmodule") + real + shim


SMALL = PacerAxisSettings(flows=16, buffer="16KiB", max_frame=1518)
QUEUES = PacerSettings(flows=16)
NIC = NicSettings.from_mapping(verbs.SMALL)

BENCHES = [
    PluginBench(
        "corundum",
        "tb.shells.bench_corundum",
        replace(SMALL, width=64),
        parameters={"IF_COUNT": 2},
    ),
    SchedulerBench("corundum", "tb.shells.bench_scheduler", QUEUES),
    SchedulerBench("corundum", "tb.shells.bench_accounts", QUEUES, by_name=True),
    SchedulerBench("corundum", "tb.shells.bench_port_meter", QUEUES, by_name=True),
    SchedulerBench("corundum", "tb.shells.bench_block", QUEUES, by_name=True),
    HollowBench("corundum", "tb.shells.bench_nic_port", NIC),
    PluginBench("corundum", "tb.shells.bench_nic", NIC, by_name=True),
    PluginBench("opennic", "tb.shells.bench_opennic", SMALL),
]
