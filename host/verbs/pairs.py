"""A connection's send ring and receive ring."""

from typing import Any

from ...defs.errors import InputError
from ...defs.nic.verbs import (
    DOMAIN_BITS,
    REQUEST,
    REQUEST_BYTES,
    RING_ALIGNMENT,
    Doorbell,
    Opcode,
    RingOp,
)
from ...defs.registers import check_fits
from ..transport import Address
from .link import INDICES, Link, size_bits
from .memory import Span, pack
from .queues import CompletionQueue, QueueFullError, Request, Ring

_NOTHING = Span(0, 0, 0)


class QueuePair:
    """Receives may be posted before ``connect``. ``more`` leaves the doorbell to a later post."""

    def __init__(
        self,
        link: Link,
        connection: int,
        queues: tuple[CompletionQueue, CompletionQueue],
        entries: tuple[int, int],
        domain: int,
    ) -> None:
        self._link, self.connection, self._is_connected = link, connection, False
        self.rings: list[Ring] = []
        check_fits("domain", domain, DOMAIN_BITS)
        asked = zip(("sends", "receives"), entries, strict=True)
        sizes = [size_bits(name, count or 1) for name, count in asked]
        self.address = link.nic.address(connection)
        self._bytes = 2 * max(REQUEST_BYTES << max(sizes), RING_ALIGNMENT)
        start = link.memory.allocate(self._bytes)
        for is_receive, (queue, bits) in enumerate(zip(queues, sizes, strict=True)):
            ring = Ring(queue, start + is_receive * self._bytes // 2, 1 << bits)
            self.rings.append(ring)
            queue.rings[connection, bool(is_receive)] = ring
            link.host.write("address", ring.address)
            self._command(is_receive, RingOp.SET_UP, size=bits, queue=queue.number, domain=domain)

    def connect(self, peer: Address, *, cwnd: float = 0) -> None:
        """``peer`` is the other end's ``address``. ``cwnd`` is the first window, in packets."""
        if self._is_connected or not self.rings:
            raise InputError("a queue pair connects once: destroy it, and create another")
        mtu = min(self.address.mtu, peer.mtu)
        self._link.nic.open(self.connection, self.address.meet(peer), mtu=mtu, cwnd=cwnd)
        self._is_connected = True
        for is_receive in (1, 0):
            self._command(is_receive, RingOp.START)

    def post_receive(self, buffer: Span = _NOTHING, *, id: Any = 0, more: bool = False) -> None:
        """The peer's next send lands in it. A write with an immediate value takes one too."""
        self._post(Opcode.RECEIVE, buffer, id, more)

    def post_send(
        self,
        message: Span = _NOTHING,
        *,
        immediate: int | None = None,
        id: Any = 0,
        signaled: bool = True,
        more: bool = False,
    ) -> None:
        opcode = Opcode.SEND if immediate is None else Opcode.SEND_WITH_IMMEDIATE
        self._post(opcode, message, id, more, immediate=immediate or 0, signaled=signaled)

    def post_write(
        self,
        message: Span,
        target: Span,
        *,
        immediate: int | None = None,
        id: Any = 0,
        signaled: bool = True,
        more: bool = False,
    ) -> None:
        """To the start of ``target``. The peer hears of it only if it has an ``immediate``."""
        _check_spans(message, target)
        if message.length > target.length:
            raise InputError(f"{message.length} bytes do not fit a target of {target.length}")
        opcode = Opcode.WRITE if immediate is None else Opcode.WRITE_WITH_IMMEDIATE
        fields = {"remote_address": target.address, "remote_key": target.key}
        self._post(opcode, message, id, more, **fields, immediate=immediate or 0, signaled=signaled)

    def disconnect(self) -> None:
        """Whatever is posted completes, if not already then with an error."""
        if self.rings:
            for is_receive, ring in enumerate(self.rings):
                self._link.ring(Doorbell(is_receive), self.connection, ring.posted)
            self._link.stop(self.connection)
            self._link.fence()
        self._is_connected = True

    def destroy(self) -> None:
        """The NIC is then done with its memory. Completions that were not polled are dropped."""
        self.disconnect()
        for is_receive, ring in enumerate(self.rings):
            ring.queue.forget(self.connection, bool(is_receive))
        if self.rings:
            self._link.memory.release(self.rings[0].address, self._bytes)
        self.rings = []

    def _command(self, is_receive: int, op: RingOp, **fields: int) -> None:
        self._link.host.write(
            "ring", connection=self.connection, is_receive=is_receive, op=op, **fields
        )

    def _post(self, opcode: Opcode, local: Span, id: Any, more: bool, **fields: int) -> None:
        _check_spans(local)
        if not self.rings:
            raise InputError(f"queue pair {self.connection} has been destroyed")
        kind = Doorbell.RECEIVE if opcode == Opcode.RECEIVE else Doorbell.SEND
        ring, link = self.rings[kind], self._link
        if len(ring.open) == ring.entries or ring.queue.room <= 0:
            link.ring(kind, self.connection, ring.posted)  # or what `more` held back never ends
            full = "completion queue" if ring.queue.room <= 0 else f"{kind.name.lower()} ring"
            raise QueueFullError(f"the {full} of queue pair {self.connection} is full: poll first")
        fields |= {"address": local.address, "length": local.length, "key": local.key}
        is_unsignaled = not fields.get("signaled", True)
        is_hidden = is_unsignaled and (not ring.queue.spare or ring.unsignaled + 1 == ring.entries)
        fields |= {"signaled": True} if is_hidden else {}
        request = pack(REQUEST, **fields, opcode=opcode, index=ring.posted % INDICES)
        slot = ring.address + ring.posted % ring.entries * REQUEST_BYTES
        link.memory.view(slot, REQUEST_BYTES)[:] = request
        ring.open.append(Request(id, opcode, local.key, is_hidden))
        change = 1 if is_unsignaled and not is_hidden else -ring.unsignaled
        ring.unsignaled, ring.queue.spare = ring.unsignaled + change, ring.queue.spare - change
        ring.posted += 1
        ring.queue.room -= 1
        if not more:
            link.ring(kind, self.connection, ring.posted)


def _check_spans(*given: object) -> None:
    for each in given:
        if not isinstance(each, Span):
            raise TypeError(f"post a region or a slice of one, not {type(each).__name__}")
