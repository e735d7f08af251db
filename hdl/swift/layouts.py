"""The records of ``defs.swift`` as Amaranth layouts."""

from typing import Any

from amaranth.lib import data
from amaranth.utils import ceil_log2

from ...defs.swift.events import Event, Response
from ...defs.swift.records import widths_of


def record_layout(record: type[Any]) -> data.StructLayout:
    return data.StructLayout(widths_of(record))


def event_layout(flows: int, telemetry_bits: int = 0) -> data.StructLayout:
    widths = widths_of(Event) | {"telemetry": telemetry_bits}
    return data.StructLayout({"flow": ceil_log2(flows), **widths})


def response_layout(flows: int) -> data.StructLayout:
    return data.StructLayout({"flow": ceil_log2(flows), **widths_of(Response)})
