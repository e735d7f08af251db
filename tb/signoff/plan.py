"""What sign-off does with each core. A core that is not listed gets the defaults."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from lightpace.defs.errors import InputError
from lightpace.defs.settings import Settings
from lightpace.hdl.export.core import core_names
from lightpace.hdl.export.verilog import Design
from lightpace.sim.rtl.designs import cached_design
from tb.board import fixture as board
from tb.lib.parts import core_or_part
from tb.lib.regression import all_benches
from tb.transport.around import in_an_endpoint

BENCH_SEED = 1


@dataclass(frozen=True)
class Plan:
    name: str
    mutants: int = 100
    seed: int = 1
    """It draws the mutants. Raise it whenever one of its survivors has shaped a test."""
    tests: tuple[str, ...] = ()
    """pytest tests that run the core through ``sim/rtl``, to count beside its cocotb benches."""
    keywords: str = ""
    """pytest's ``-k``, to choose among those."""
    around: Callable[[Design, Settings], Design] = lambda design, settings: design
    """What those tests run, if that is more than the core."""
    without: tuple[str, ...] = ()
    """Names of benches that are too slow to run again and again, or are of other Verilog."""
    inner_cores: str = ""
    """A regular expression for the modules of cores inside it, which are signed off apart."""
    shell_benches: tuple[str, ...] = ()
    """For the glue of a plug-in: the benches whose Verilog it is in."""
    own_top: str = ""
    """The module that wraps that glue."""
    smallest: Mapping[str, object] = field(default_factory=dict)
    """Settings for the proofs, on top of the core's ``small``."""
    exact_ram_words: int = 32
    """For the proof of the bus rules, a larger RAM returns anything at all."""
    rams_on_ports: str = ""
    """A pattern for the larger RAMs that stay exact, because an output shows their words."""
    deep_channels: tuple[str, ...] = ()
    """Outputs that move only for a valid packet, which no search finds. The benches reach their
    covers, so the bus rules are proved at the benches' settings."""
    test_settings: Settings | None = None
    """For a part that has only ``tests``: no bench, and no bus whose rules could be proved."""

    @property
    def core(self):
        return core_or_part(self.name)

    @property
    def inner_modules(self):
        """Matches the text of each."""
        name = rf"\w*({self.inner_cores or '(?!)'})(__\w+)?"
        return re.compile(rf"^module {name} ?\((?s:.*?)^endmodule", re.MULTILINE)

    @property
    def settings(self):
        return self.test_settings or self.benches[0].settings

    @property
    def benches(self):
        """The core's first bench, and every other with the same settings."""
        if self.test_settings:
            return []
        if self.shell_benches:
            return [bench for bench in all_benches() if bench.name in self.shell_benches]
        own = [bench for bench in all_benches() if bench.core_name == self.name]
        if not own:
            raise InputError(f"{self.name} has no bench: add one to a tb/<area>/suite.py")
        return [b for b in own if b.settings == own[0].settings and b.name not in self.without]

    def design(self):
        """The exported Verilog at the benches' settings."""
        if self.shell_benches:
            return self.benches[0].design()
        return cached_design(self.core, self.settings)

    def smallest_design(self):
        if self.deep_channels:
            return self.design()
        settings = self.core.settings.from_mapping({**self.core.small, **self.smallest})
        return cached_design(self.core, settings)


_MEMORY = ("m_axi_aw", "m_axi_w", "m_axi_ar")
_PLANS = [
    Plan(
        "board",
        seed=3,
        inner_cores="core__page",
        tests=("tb/board/test_mac.py", "tb/board/test_serial.py"),
        keywords="test_mac_ or gateware or noise or rtl or outlives",
        test_settings=board.SETTINGS,
    ),
    Plan(
        "corundum-scheduler",
        seed=3,
        shell_benches=tuple(
            f"corundum.{name}" for name in ("scheduler", "accounts", "port_meter", "block")
        ),
        own_top="lightpace_corundum_scheduler",
        inner_cores="lightpace_pacer",
    ),
    Plan(
        "egress",
        seed=2,
        tests=("tb/egress/test_rtl.py", "tb/egress/test_sweeps.py"),
        keywords="not tshark",
    ),
    Plan("int-sink", tests=("tb/int/test_soak.py",), keywords="sink"),
    Plan("int-source", tests=("tb/int/test_soak.py",), keywords="source or sampling or watch"),
    Plan("int-transit", seed=5, tests=("tb/int/test_soak.py",), keywords="transit"),
    Plan(
        "ocs-ctrl",
        seed=6,
        without=("ocs-ctrl.loop",),  # the tests close the same loop, far faster
        tests=tuple(f"tb/ocs/test_{n}.py" for n in ("lock_step", "behaviour", "soak", "sweeps")),
        keywords="whatever or spi_bit or blocked_through or dark_start or holds_still or soak"
        " or sweeps",
    ),
    Plan("multipath", tests=("tb/multipath/test_rtl.py",), keywords="random_events"),
    Plan(
        "nic",
        seed=2,
        without=("nic.crossing",),
        inner_cores="core__(transport|swift|pacer|multipath|source|sink)",
        rams_on_ports="*completions*",
        deep_channels=(*_MEMORY, "m_axis_reports"),
    ),
    Plan(
        "nic-host",
        seed=4,
        tests=("tb/verbs/test_soak.py",),
        deep_channels=(*_MEMORY, "transport_s_send", "transport_s_receive"),
    ),
    Plan(
        "pacer",
        seed=8,
        tests=tuple(f"tb/pacer/test_{name}.py" for name in ("soak", "exact", "symmetry")),
        smallest={"flows": 16, "descriptors": 6, "tag_bits": 1},
    ),
    Plan(
        "pacer-axis",
        seed=2,
        tests=("tb/pacer_axis/test_soak.py",),
        inner_cores="core__pacer",
        smallest={"flows": 16, "buffer": 2048, "max_frame": 128},
    ),
    Plan("swift", seed=5, tests=("tb/swift/test_soak.py",), smallest={"flows": 2}),
    Plan(
        "swift-dcqcn",
        seed=2,
        tests=("tb/rules/test_soak.py",),
        smallest={"flows": 2, "coalesce": True},
    ),
    Plan(
        "transport",
        seed=3,
        tests=("tb/transport/test_soak.py",),
        around=in_an_endpoint,
        rams_on_ports="*completions*",
        deep_channels=(*_MEMORY, "m_axis", "m_event", "m_descriptor"),
    ),
]


def plan_names():
    return list(dict.fromkeys([*core_names(), *(plan.name for plan in _PLANS)]))


def plan_for(name):
    name = name if name in plan_names() else core_or_part(name).name
    return next((plan for plan in _PLANS if plan.name == name), Plan(name))
