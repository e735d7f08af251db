"""The whole NIC, around Swift, HPCC or any other rule."""

from dataclasses import replace

from ....defs.nic.registers import register_map
from ....defs.nic.settings import NicSettings
from ....defs.swift.rule import Rule
from ...nic.core import Nic
from ..core import Core
from . import swift

CORE = Core(
    name="nic",
    summary="NIC: reliable transport, congestion control, pacer, load balancer, INT and PFC",
    settings=NicSettings,
    build=Nic,
    registers=register_map,
    has_pacer=True,
    clock_hz=lambda settings: settings.clock,
    small={
        "cc": "hpcc",
        "connections": 16,
        "window": 32,
        "messages": 2,
        "mtu": 1024,
        "width": 256,
        "address_bits": 20,
        "paths": 4,
        "slots": 64,
        "reports": True,
        "receive_buffer": 32 << 10,
        "rate": 25e9,
        "cable": 200.0,
    },
)


def core_for(rule: Rule) -> Core[NicSettings]:
    """The NIC that runs ``rule``, whatever ``nic.cc`` says."""
    return replace(
        CORE,
        build=lambda settings: Nic(settings, rule),
        registers=lambda settings: register_map(settings, rule),
        variant=swift.core_for(rule).variant or rule.name,
    )
