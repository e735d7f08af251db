"""A rule's ``pipeline`` function as a component with plain ports."""

import inspect
from pathlib import Path
from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...defs.errors import InputError
from ...defs.swift.events import Event, Response
from ...defs.swift.rule import Rule
from ...files.rules import rule_error
from .layouts import event_layout, record_layout
from .pipeline import Pipeline, Timed, last_cycle


class RuleEngine(wiring.Component):
    """Takes an ``event`` and a ``state`` in every cycle, and never stalls or looks at flows.

    Latency: ``next_state`` follows by ``state_latency`` cycles and ``response`` by
    ``response_latency``; both come from how the rule is written.
    """

    params: Any
    event: Any
    state: Any
    next_state: Any
    response: Any

    def __init__(self, rule: Rule, flows: int) -> None:
        if rule.pipeline is None:
            raise InputError(
                f"rule {rule.name} has no gateware: add a pipeline() as in docs/swift-rules.md"
            )
        super().__init__(
            {
                "params": In(record_layout(rule.Params)),
                "event": In(event_layout(flows, rule.telemetry_bits)),
                "state": In(record_layout(rule.State)),
                "next_state": Out(record_layout(rule.State)),
                "response": Out(record_layout(Response)),
            }
        )
        self._pipeline = p = Pipeline()
        event_fields: Any = (p.input(self.event[name], name) for name in Event._fields)
        params = rule.Params(*(p.steady(self.params[name], name) for name in rule.Params._fields))
        state = rule.State(*(p.input(self.state[name], name) for name in rule.State._fields))
        try:
            next_state, response = rule.pipeline(p, params, state, Event(*event_fields))
            self.state_latency = self._drive(self.next_state, rule.State(*next_state))
            self.response_latency = self._drive(self.response, Response(*response))
        except Exception as error:  # the rule is the user's code
            source = Path(inspect.getfile(rule.pipeline))
            raise rule_error(source, error, f" (in the pipeline of rule {rule.name})") from error

    def _drive(self, port: Any, record: Any) -> int:
        """Line up a record's fields on a port, and say in which cycle."""
        values: list[Timed] = [self._pipeline.lift(value) for value in record]
        cycle = last_cycle(*values) or 0
        for name, value in zip(record._fields, values, strict=True):
            self._pipeline.module.d.comb += port[name].eq(value.at(cycle).value)
        return cycle

    def elaborate(self, platform: Any) -> Module:
        return self._pipeline.module
