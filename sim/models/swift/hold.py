"""What the pacer is told by a rule that paces by holding each packet."""

from ....defs.pacer.commands import VALUE_BITS
from ....defs.swift.events import MAX_GAP, Event, EventKind
from ....defs.swift.formats import CYCLES_FRACTION
from .arithmetic import as_delay


def not_before(event: Event, gap: int, now: int, cycles_per_tick: int) -> int:
    """When the flow may next send, in the pacer's cycles, for an event taken at ``now``."""
    start = now
    if event.kind == EventKind.ACK:
        start -= (as_delay(event.t4 - event.t1) * cycles_per_tick) >> CYCLES_FRACTION
    elif event.kind == EventKind.OPEN:
        start -= MAX_GAP  # so that any gap is over
    return (start + gap) % (1 << VALUE_BITS)
