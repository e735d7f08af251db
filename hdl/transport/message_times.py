"""Keeps a message back until the time that it was posted with."""

from typing import Any

from amaranth import Module, Mux

from ...defs.pacer.settings import TIME_BITS
from ...defs.transport.settings import NOTICE_BITS
from ..lib.logic import is_before, named
from ..lib.timeline import Timeline
from .layouts import Layouts
from .sender_checks import Operation
from .stages import COMPUTED, FETCHED, JUDGED, LOADED

_LAP_BITS = 6
"""However busy the table is, its scan visits a row in under 64 cycles a connection."""
_LONG_AGO_CYCLES = 1 << 32


class MessageTimes:
    """The scan sees the next message's time draw near, and the pacer keeps it to the cycle.

    A turn that waits in the pacer also holds up the connection's retransmissions. So while packets
    are outstanding it is asked for late: their ACKs bring the row up sooner than the scan.
    """

    def __init__(self, pipeline: Timeline, op: Operation, layouts: Layouts, now: Any) -> None:
        carry, self.op = pipeline.carry, op
        self._long_ago = (now - _LONG_AGO_CYCLES)[:TIME_BITS]
        given = op.post.loaded.time
        self.posted = carry(LOADED, Mux(given.any(), given, self._long_ago))
        """The time of the operation's post. 0 would be ahead for half of the values of ``now``."""
        self.post_is_ahead = carry(COMPUTED, is_before(now, self.posted.computed))
        has_unsent = carry(COMPUTED, op.state.computed.sending != op.state.computed.tail)

        state, message = op.state.fetched, op.message.fetched
        self.is_early = is_before(now, message.time)
        """During ``FETCHED``, of the operation's ``message``."""
        self._time = carry(FETCHED, Mux(has_unsent.fetched, message.time, self.posted.fetched))
        unsent = (message.last_psn + 1 - state.next)[: layouts.far_psn]
        unsent = carry(FETCHED, Mux(has_unsent.fetched, unsent, 0))

        self.has_spare_packet = carry(JUDGED, unsent.judged > op.state.judged.in_pacer)
        """The next message has more packets to send than the connection has turns."""
        self._wait = carry(JUDGED, (self._time.judged - now)[:TIME_BITS])
        self._idle_notice_bits = max(layouts.connection + _LAP_BITS, NOTICE_BITS)

    def gate(self, m: Module, new: Any) -> tuple[Any, Any, Any, Any]:
        """During ``FINISHED``, given the new row: whether times matter to its next turn, whether
        it may ask for that, whether it must be looked at again first, and the turn's time."""
        old, wait = self.op.state.finished, self._wait.finished
        applies = named(m, new.is_timed & ~new.retry & (new.sending != new.tail), "time_applies")
        has_read_it = named(m, ~old.retry & (new.sending == old.sending), "has_read_time")
        is_far = Mux(
            new.outstanding.any(), wait[NOTICE_BITS:].any(), wait[self._idle_notice_bits :].any()
        )
        may_ask = ~applies | has_read_it & (wait[-1] | ~is_far)
        time = Mux(applies, self._time.finished, self._long_ago)
        return applies, may_ask, applies & ~has_read_it, time
