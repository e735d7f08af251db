"""The generated congestion control core in the simulator's loop."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numba import cfunc
from numba.np.numpy_support import carray
from numpy.typing import NDArray

from ....defs.errors import DeviceError, InputError, LightpaceError
from ....defs.nic.settings import RULES
from ....defs.swift.events import Event, Response
from ....defs.swift.rule import Rule
from ....defs.swift.settings import SwiftSettings
from ....files.workloads.workload import Workload
from ...fabric.engine.control import CONNECTION, EVENT, FLOW, RESPONSE, TIME
from ...fabric.native import RULE_SIGNATURE, Words, load, store
from ...fabric.rules import NativeRule
from ...rules import rule_for
from ..swift.port import RtlPort, exchange

TABLE_SIZES = (1024, 8192, 65_536)  # few, since each takes a build of its own


class Core(NamedTuple):
    port: RtlPort
    flows: int
    telemetry_bits: int = 0

    def too_small(self) -> InputError:
        return InputError(f"more flows run at once than the {self.flows:,} in the RTL's table")


def open_core(rule: Rule, settings: SwiftSettings, flows: int) -> Core:
    """A core just out of reset, with room for ``flows`` or else the largest table."""
    # HPCC is built with the default registers, so that one build serves all.
    gateware = rule_for(rule.name, gateware=True) if rule.name in RULES else rule
    if gateware.pipeline is None:
        raise InputError(f"the rule {rule.name} has no pipeline(), so no RTL: use --engine model")
    if flows > settings.flows:
        size = next((size for size in TABLE_SIZES if size >= flows), TABLE_SIZES[-1])
        settings = dataclasses.replace(settings, flows=size)
    port = RtlPort(SwiftSettings(flows=settings.flows), gateware)
    port.driver.write_params(rule.params_for(settings))
    return Core(port, settings.flows, rule.telemetry_bits)


def rtl_rule(core: Core) -> NativeRule:
    """The Verilog as the rule, clocked from each event to its response."""
    step, handle, pins, places = core.port.arguments
    pin_count, flows = len(pins), core.flows

    def verilog(flow: int, context: Any, _state: Any, event: Any, out: Any) -> int:
        if flow >= flows:
            return 0
        live_pins: Any = carray(context, pin_count)
        given = load(event, Event)
        store(out, exchange(step, handle, live_pins.view(np.uint64), places, flow, given), Response)
        return 1

    def explain(connection: int, *_: Any) -> LightpaceError:
        silent = DeviceError("the congestion control core did not answer")
        return core.too_small() if connection >= flows else silent

    function = cfunc(RULE_SIGNATURE)(verilog)
    return NativeRule(
        function=function,
        context=pins.view(np.int64),
        state_words=0,
        explain=explain,
        telemetry_bits=core.telemetry_bits,
    )


class Audit:
    """Puts the updates of a run through the Verilog and compares the responses."""

    def __init__(self, core: Core, workload: Workload) -> None:
        self._core, self._flow_ids = core, workload.flows["id"]
        self._updates = 0
        self.mismatches = 0
        self.first_mismatch = ""

    def __call__(self, updates: Words) -> None:
        if updates[:, CONNECTION].max() >= self._core.flows:
            raise self._core.too_small()
        order = _in_turns(updates[:, CONNECTION])
        answers = self._core.port.run(updates[order, CONNECTION:RESPONSE])
        responses = np.empty_like(answers)
        responses[order] = answers
        wrong = (responses[:, 1:] != updates[:, RESPONSE:]).any(axis=1)
        wrong = np.flatnonzero(wrong | (responses[:, 0] != updates[:, CONNECTION]))
        if len(wrong) and not self.mismatches:
            words, rtl = updates[wrong[0]].tolist(), responses[wrong[0], 1:].tolist()
            self.first_mismatch = (
                f"update {self._updates + wrong[0]}, at {words[TIME] / 1000:.0f} ns, of flow "
                f"{self._flow_ids[words[FLOW]]}: to {Event(*words[EVENT:RESPONSE])} the RTL gives "
                f"{Response(*rtl)} and the model {Response(*words[RESPONSE:])}"
            )
        self._updates += len(updates)
        self.mismatches += len(wrong)


def _in_turns(connections: Words) -> NDArray[np.intp]:
    """An order that keeps each flow's own but lets flows take turns, so that few events stall."""
    by_flow = np.argsort(connections.astype(np.uint16), kind="stable")
    grouped = connections[by_flow]
    turn = np.arange(len(grouped)) - np.searchsorted(grouped, grouped)
    return by_flow[np.argsort(turn.astype(np.uint16), kind="stable")]
