"""The NIC's driver."""

from dataclasses import replace

from ..defs.config import Config
from ..defs.errors import DeviceError
from ..defs.int import wire
from ..defs.int.settings import IntSettings
from ..defs.nic.parts import (
    DEPTH_INSTRUCTION,
    UTILISATION_INSTRUCTION,
    int_bytes,
    link_of,
    parts_of,
    rule_of,
)
from ..defs.nic.registers import BASES, OTHER_RULE, own_registers, register_map
from ..defs.nic.settings import RULES, NicSettings
from ..defs.registers import TYPE_OFFSET, Access
from ..defs.swift.rule import Rule
from ..defs.transport.wire import ETHERNET, frame_overhead, size_of
from .bus import Bus, Window
from .driver import Driver
from .int import IntDriver
from .multipath import MultipathDriver
from .pacer import PacerDriver
from .swift import UNKNOWN_RULE, SwiftDriver
from .transport import Address, Peer, TransportDriver

__all__ = ["NicDriver"]

_SIZES = {
    "connections": "transport_connections",
    "window": "transport_window",
    "mtu": "transport_mtu",
    "width": "width",
    "clock": "pacer_clock_hz",
    "paths": "multipath_paths",
    "slots": "multipath_slots",
    "receive_buffer": "receive_buffer",
}


class NicDriver(Driver):
    """Reaches every register by its name in the data sheet, and each part by that part's driver.

    For a NIC generated with a rule of your own, give that ``rule``. Without it ``swift`` is
    ``None``, and the rule's registers are left alone. ``source`` and ``sink`` need ``has_int``.
    """

    def __init__(self, bus: Bus, rule: Rule | None = None) -> None:
        super().__init__(bus, own_registers(NicSettings()))
        number = self.read("rule")
        self.cc = None if number == OTHER_RULE else RULES[number]
        """``swift`` or ``hpcc``, unless the rule is another."""
        if rule and self.cc and rule.Params is not rule_of(NicSettings(cc=self.cc)).Params:
            raise DeviceError(f"this nic was generated with {self.cc}, not the rule {rule.name}")
        self._is_rule_given = rule is not None
        self.rule = rule or (rule_of(NicSettings(cc=self.cc)) if self.cc else UNKNOWN_RULE)
        self.has_host, self.has_int = (
            bool(bus.read32(BASES[part] + TYPE_OFFSET)) for part in ("host", "int-source")
        )
        self.registers = register_map(self.as_built(NicSettings()), self.rule)
        page = {name: Window(bus, base) for name, base in BASES.items()}
        self.transport = TransportDriver(page["transport"])
        self.swift = SwiftDriver(page["swift"], self.rule) if rule or self.cc else None
        self.pacer = PacerDriver(page["pacer"])
        self.multipath = MultipathDriver(page["multipath"])
        if self.has_int:
            self.source = IntDriver(page["int-source"], "source")
            self.sink = IntDriver(page["int-sink"], "sink")

    def as_built(self, settings: NicSettings) -> NicSettings:
        """``settings``, with the parts that this core has."""
        return replace(settings, host=self.has_host, int_cores=self.has_int)

    def configure(self, config: Config | None = None, *, path_table: bool = True) -> None:
        """Write ``[nic]`` and the tables of its parts, and switch INT on. Bad input writes nothing.

        The sizes in ``config`` must be the core's own, so start from its ``manifest.json``. The
        path table costs a write a slot, and ``path_table=False`` leaves it as it is.
        """
        config = config or Config()
        if self.cc and "cc" not in config.given.get("nic", {}):
            config = config.updated({"nic": {"cc": self.cc}})
        settings = self.as_built(config[NicSettings])
        self._check_sizes(settings)
        parts = parts_of(settings, config)
        is_built_in = self.cc and not self._is_rule_given
        rule = rule_of(settings, config) if is_built_in else self.rule
        if self._is_rule_given:
            rule = rule.tuned(config, **link_of(settings))
        params = rule.params_for(parts.swift)
        if self.has_int:
            _check_marking(settings, parts.int)
        if settings.cc == "hpcc":
            _check_hpcc(settings, parts.int)

        for register in own_registers(settings):
            if register.access is Access.CONTROL and register.name != "mac":
                self.write(register.name, register.reset)
        self.transport.configure(settings)
        if self.swift:
            self.swift.write_params(params)
        self.pacer.set_burst(parts.pacer.burst)
        self.pacer.set_line_rate(settings.rate)
        (self.multipath.configure if path_table else self.multipath.tune)(parts.multipath)
        if self.has_int:
            self.sink.configure(parts.int)
            self.sink.enable(records=True, reports=bool(self.read("reports")))
            self.source.configure(parts.int)
            (self.source.enable if settings.telemetry else self.source.disable)()

    def set_addresses(self, mac: str, *ips: str) -> None:
        """Our MAC address, and an IPv4 address, an IPv6 one or both."""
        self.transport.set_addresses(mac, *ips)
        self.write("mac", self.transport.read("mac"))

    def address(self, connection: int) -> Address:
        return self.transport.address(connection)

    def open(self, connection: int, peer: Peer, *, mtu: int = 0, cwnd: float = 0) -> None:
        """As the transport's, but the label is the load balancer's alone."""
        self.transport.open(connection, peer, mtu=mtu, cwnd=cwnd, label=0)

    def close(self, connection: int) -> None:
        self.transport.close(connection)

    def query(self, connection: int) -> dict[str, dict[str, int]]:
        return self.transport.query(connection)

    def _check_sizes(self, settings: NicSettings) -> None:
        for key, name in _SIZES.items():
            if round(getattr(settings, key)) != (built := self.read(name)):
                raise settings.refusal(key, f"this core was generated with {built}")
        if settings.cc_shift != (built := self.read("cc_shift")):
            raise settings.refusal("cc_tick", f"this core has 131.072 ns over {1 << built}")
        if self.cc not in (None, settings.cc):
            raise settings.refusal("cc", f"this core was generated with {self.cc}")


def _check_marking(settings: NicSettings, roles: IntSettings) -> None:
    """The sink would take a frame that bears INT's mark by chance for one with INT."""
    if roles.marking is not wire.Mode.DSCP:
        if roles.udp_port == settings.udp_port:
            raise roles.refusal("udp_port", "must differ from nic.udp_port")
        return
    if roles.dscp in (settings.data_dscp, settings.ack_dscp):
        raise roles.refusal("dscp", "must differ from nic.data_dscp and nic.ack_dscp")
    if settings.telemetry:
        settings.check_class("int.dscp", roles.dscp)


def _check_hpcc(settings: NicSettings, roles: IntSettings) -> None:
    needed = (DEPTH_INSTRUCTION, UTILISATION_INSTRUCTION)
    if not all(wire.asks_for(roles.instructions, bit) for bit in needed):
        raise roles.refusal("instructions", "HPCC needs queue depth and utilisation, 0x1100")
    least_mtu = frame_overhead(True) - size_of(ETHERNET) + settings.mtu
    least_mtu += int_bytes(roles.instructions, 1)
    for table, key, is_met, wanted in (
        (settings, "telemetry", settings.telemetry, "true"),
        (roles, "sample_every", roles.sample_every == 1, "1"),
        (roles, "watch", not roles.watch_rules, "empty"),
        (roles, "hops", roles.hops > 1, "at least 2"),
        (roles, "mtu", roles.mtu >= least_mtu, f"at least {least_mtu} B"),
    ):
        if not is_met:
            why = "HPCC takes an ACK without a switch's record for an idle path"
            raise table.refusal(key, f"must be {wanted}, as {why}")
