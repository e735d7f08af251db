"""The egress port's registers. Those of input ``n`` are named ``..._n``."""

import math

from ..registers import Access, Field, Register, RegisterMap, counter
from . import wire
from .settings import MAX_WEIGHT, EgressSettings

TYPE = "EGRS"
VERSION = (1, 0)
INPUTS_OFFSET = 0x400
INPUT_STRIDE = 0x80

INPUT_COUNTERS = {
    "received": "Frames that began to arrive",
    "dropped": "Frames of any class dropped for want of buffer",
    "lossless_dropped": "Those of them in a lossless class",
    "control": "MAC control frames, which are never forwarded",
    "truncated": "Frames ended with an error: over the MTU, or stalled",
    "pauses_sent": "PFC frames sent",
}


def pfc_controls(settings: EgressSettings) -> dict[str, int]:
    """Register values that any user of the PFC sender and receiver needs."""
    return {
        "pause_quanta": settings.pause_quanta,
        "refresh": settings.refresh_cycles,
        "quanta_per_cycle": int(settings.quanta_per_cycle * 2**wire.QUANTA_FRACTION),
        "watchdog": math.ceil(settings.watchdog * settings.clock / wire.WATCHDOG_TICK_CYCLES),
        "mac": settings.mac_address,
    }


def controls(settings: EgressSettings) -> dict[str, int]:
    """The value of every control register."""
    values = pfc_controls(settings) | {
        "pfc_obey": settings.lossless_mask,
        "trust_dscp": int(settings.trust == "dscp"),
        "default_class": settings.default_class,
        "dscp_map": sum(each << 3 * dscp for dscp, each in enumerate(settings.dscp_classes)),
        "weights": sum(weight << 8 * each for each, weight in enumerate(settings.class_weights)),
        "ecn_classes": settings.ecn_mask,
        "ecn_depth": settings.ecn_depth,
        "ecn_growth": settings.ecn_growth,
        "utilisation_scale": settings.utilisation_scale,
    }
    for n in range(settings.inputs):
        values[f"xoff_{n}"], values[f"xon_{n}"] = settings.xoff_bytes, settings.xon_bytes
        values[f"cut_through_{n}"] = int(settings.cut_through)
    return values


def register_map(settings: EgressSettings) -> RegisterMap:
    resets, depth = controls(settings), wire.DEPTH_BITS

    def constant(name: str, offset: int, doc: str, value: int) -> Register:
        return Register(name, offset, Access.CONSTANT, doc, reset=value)

    def control(name: str, offset: int, width: int, doc: str, *fields: Field) -> Register:
        return Register(name, offset, Access.CONTROL, doc, width, resets[name], fields)

    def status(name: str, offset: int, width: int, doc: str) -> Register:
        return Register(name, offset, Access.STATUS, doc, width)

    classes = range(wire.CLASSES)
    weights = (Field(f"class{c}", 8 * c, MAX_WEIGHT.bit_length(), "0 is strict") for c in classes)
    registers = [
        constant("inputs", 0x10, "Input ports", settings.inputs),
        constant("width", 0x14, "Bus width in bits", settings.width),
        constant("mtu", 0x18, "Largest frame in bytes", settings.mtu),
        constant("lossless", 0x1C, "Classes that send PFC, a bit each", settings.lossless_mask),
        constant("lossless_buffer", 0x20, "Bytes of a lossless queue", settings.lossless_buffer),
        constant("lossy_buffer", 0x24, "Bytes of any other queue", settings.lossy_buffer),
        constant("window", 0x28, "Cycles in a measuring window", settings.window),
        control("pause_quanta", 0x40, 16, "Length of the pauses that we ask for"),
        control("refresh", 0x44, 24, "Cycles after which a pause is asked for again"),
        control("quanta_per_cycle", 0x48, 16, "Pause quanta that pass in a cycle, Q4.12"),
        control("watchdog", 0x4C, 24, "A storm's length, in 256 cycles; 0 is never"),
        control("mac", 0x50, 48, "Source address of pause frames"),
        control("pfc_obey", 0x58, 8, "Classes whose pauses we obey, a bit each"),
        control("trust_dscp", 0x60, 1, "DSCP wins over VLAN priority"),
        control("default_class", 0x64, 3, "Class of a frame with neither"),
        control("dscp_map", 0x68, 192, "Class of each DSCP, three bits each"),
        control("weights", 0x80, 63, "Each class's share", *weights),
        control("ecn_classes", 0x90, 8, "Classes that are marked, a bit each"),
        control("ecn_depth", 0x94, depth, "Mark above this many bytes in the class"),
        control("ecn_growth", 0x98, depth, "Mark above this growth in a window; 0 is never"),
        control("utilisation_scale", 0x9C, wire.SCALE_BITS, "What a byte in a window adds, Q9.8"),
        status("paused", 0x100, 8, "Classes that the peer holds paused"),
        status("storms", 0x104, 8, "Classes whose pauses the watchdog overrules"),
        status("utilisation", 0x108, wire.UTILISATION_BITS, "Of the output; 65,536 is line rate"),
        Register("storms_seen", 0x10C, Access.EVENTS, "Classes that have had a storm", 8),
        counter("marked", 0x120, "Frames given an ECN mark"),
        counter("pauses_received", 0x128, "PFC frames from the peer"),
        counter("peer_ignored", 0x130, "Other frames on s_pause, damaged ones among them"),
        *(counter(f"sent_class{c}", 0x140 + 8 * c, f"Frames sent in class {c}") for c in classes),
    ]
    for n in range(settings.inputs):
        base = INPUTS_OFFSET + n * INPUT_STRIDE
        registers += [
            control(f"xoff_{n}", base, depth, "Pause a lossless class from this many bytes"),
            control(f"xon_{n}", base + 0x4, depth, "Resume it at this many"),
            control(f"cut_through_{n}", base + 0x8, 1, "Frames may leave before they have arrived"),
        ]
        for c in classes:
            doc = f"Buffer that class {c} holds, in bytes"
            registers.append(status(f"held_class{c}_{n}", base + 0x20 + 4 * c, depth, doc))
        for index, (name, doc) in enumerate(INPUT_COUNTERS.items()):
            registers.append(counter(f"{name}_{n}", base + 0x40 + 8 * index, doc))
    return RegisterMap(
        type_code=TYPE, version=VERSION, settings_hash=settings.digest, registers=registers
    )
