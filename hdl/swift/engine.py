"""A rule's ``pipeline`` function as a component with plain ports."""

import inspect
from pathlib import Path
from typing import Any

from amaranth import Module

from ...defs.errors import InputError
from ...defs.pacer.commands import VALUE_BITS
from ...defs.swift.events import Event, Response
from ...defs.swift.rule import Rule
from ...files.rules import rule_error
from ..lib.ports import Component, In, Out
from .layouts import event_layout, record_layout
from .pipeline import Pipeline, Timed, last_cycle
from .timing import not_before


class RuleEngine(Component):
    """Takes an ``event`` and a ``state`` in every cycle, and never stalls or looks at flows.

    Latency: ``next_state`` follows by ``state_latency`` cycles; ``response``, and ``pace`` for the
    pacer's command, by ``response_latency``. Both come from how the rule is written.
    """

    def __init__(self, rule: Rule, flows: int) -> None:
        if rule.pipeline is None:
            raise InputError(
                f"rule {rule.name} has no gateware: add a pipeline() as in docs/swift-rules.md"
            )
        self.params = In(record_layout(rule.Params))
        """The rule's registers, taken as steady."""
        self.event = In(event_layout(flows, rule.telemetry_bits))
        self.state = In(record_layout(rule.State))
        self.now = In(VALUE_BITS)
        self.next_state = Out(record_layout(rule.State))
        self.response = Out(record_layout(Response))
        self.pace = Out(VALUE_BITS)
        super().__init__()
        self._pipeline = p = Pipeline()
        event_fields: Any = (p.input(self.event[name], name) for name in Event._fields)
        event = Event(*event_fields)
        params = rule.Params(*(p.steady(self.params[name], name) for name in rule.Params._fields))
        state = rule.State(*(p.input(self.state[name], name) for name in rule.State._fields))
        try:
            next_state, response = rule.pipeline(p, params, state, event)
            next_state = [p.lift(value) for value in rule.State(*next_state)]
            response = [p.lift(value) for value in Response(*response)]
        except InputError:
            raise
        except Exception as error:  # the rule is the user's code
            source = Path(inspect.getfile(rule.pipeline))
            raise rule_error(source, error, f" (in the pipeline of rule {rule.name})") from error
        pace = response[Response._fields.index("gap")][: len(self.response.gap)]
        if rule.pace_by_hold:
            pace = not_before(params, event, p.input(self.now, "now"), pace)
        state_ports = [self.next_state[name] for name in rule.State._fields]
        response_ports = [self.response[name] for name in Response._fields]
        self.state_latency = self._drive(state_ports, next_state)
        self.response_latency = self._drive([*response_ports, self.pace], [*response, pace])

    def _drive(self, ports: list[Any], values: list[Timed]) -> int:
        """Line the values up on their ports, and say in which cycle."""
        cycle = last_cycle(*values) or 0
        for port, value in zip(ports, values, strict=True):
            self._pipeline.module.d.comb += port.eq(value.at(cycle).value)
        return cycle

    def elaborate(self, platform: Any) -> Module:
        return self._pipeline.module
