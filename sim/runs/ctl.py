"""``lightpace ctl``: finds the cores on a card, or simulates one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...defs.board.registers import board_pages
from ...defs.board.settings import BoardSettings
from ...defs.config import Config
from ...defs.errors import InputError
from ...defs.nic import registers as nic
from ...defs.nic.settings import RULES, NicSettings
from ...defs.registers import RegisterMap
from ...defs.swift import registers as swift
from ...defs.swift.rule import Rule
from ...defs.swift.settings import SwiftSettings
from ...hdl.export.core import core_names, find_core
from ...host import corundum
from ...host.bus import Window
from ...host.control import Card
from ...host.device import open_device
from ...host.discovery import MAX_PAGES, PAGE_BYTES, Found, discover
from ...host.driver import Driver
from ...host.lock import InUseError
from ...host.nic import NicDriver
from ...host.swift import UNKNOWN_RULE
from ..feedback import Warn, ignore
from ..rtl.simulation import Simulation
from ..rules import rule_for
from .cores import choose


@contextmanager
def open_card(
    config: Config,
    device: Path | None,
    simulated: str | None,
    offset: int,
    cc: str | None = None,
    interface: int = 0,
    warn: Warn = ignore,
) -> Iterator[Card]:
    """A simulated core starts from reset each time. ``cc`` is what it was generated with."""
    if (device is None) == (simulated is None):
        raise InputError("give either --device FILE, a card's BAR or a serial port, or --sim CORE")
    rule = None if cc in (None, "swift") else rule_for(str(cc), config)
    with ExitStack() as stack:
        if device is not None:
            try:
                bus = stack.enter_context(open_device(device, wait=False))
            except InUseError:
                warn(f"waiting for {device}, which another program holds, such as `ocs serve`")
                bus = stack.enter_context(open_device(device))
            end = bus.size
        else:
            bus, end = Simulation.of(*choose(str(simulated), cc, config)), MAX_PAGES * PAGE_BYTES
        known = _known_maps(config, rule or UNKNOWN_RULE)
        is_corundum = not offset and corundum.control_of(bus)
        if is_corundum:
            cores = corundum.discover_cores(bus, known, interface)
        elif interface:
            raise InputError("--interface is for /dev/mqnicN, and does not go with --offset")
        else:
            cores = discover(bus, known, offset, end)
        own_rule = None if cc in RULES else rule
        if cores[0].name == "nic":
            config = config.updated({"nic": {"cc": cc}}) if cc in RULES else config
            scheduler = cores[1:] if is_corundum else []
            cores = _nic_and_parts(cores[0], config, own_rule) + scheduler
        yield Card(cores, config, own_rule, warn)


def _known_maps(config: Config, other_rule: Rule) -> dict[str, RegisterMap]:
    # A `[transport]` that suits the card need not suit a NIC, so that waits until one is found.
    cores = (find_core(name) for name in core_names() if name != "nic")
    known = {core.name: core.registers(config[core.settings]) for core in cores}
    # First, so that a user's rule with Swift's own parameters is found as `swift`.
    others = {"swift-cc": swift.register_map(config[SwiftSettings], other_rule)}
    known |= board_pages(config[BoardSettings])
    return others | known | {"nic": nic.own_registers(NicSettings())}


def _nic_and_parts(found: Found, config: Config, own_rule: Rule | None) -> list[Found]:
    bus = found.driver.bus
    driver = NicDriver(bus, own_rule)
    settings, rule = driver.as_built(config[NicSettings]), driver.rule
    cores = [Found("nic", found.base, Driver(bus, nic.register_map(settings, rule)))]
    for name, registers in nic.part_registers(settings, rule).items():
        base = nic.BASES[name]
        cores.append(Found(name, found.base + base, Driver(Window(bus, base), registers)))
    return cores
