"""Messages and buffers on top of ``recovery``, which knows only PSNs. Times are in ticks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ....defs.transport import wire
from ....defs.transport.settings import LEAST_PAUSE_TICKS, LONGEST_PAUSE_TICKS, TransportSettings
from ....defs.transport.wire import NackCode, PacketType
from ..recovery import receiver as recovery
from ..recovery.policy import OUT_OF_WINDOW, SILENCE, WORD_BITS, Policy, has_bit, words_for
from .packets import Packet, unwrap

_MAX_HOPS = 15


def policy_for(settings: TransportSettings) -> Policy:
    tuning = settings.tuning()
    return Policy(
        selective=True,
        window=settings.window,
        by_time=True,
        distance=0,
        reorder_256ths=tuning["reorder_window"],
        probe_floor=tuning["probe"],
        ack_every=tuning["ack_every"],
        ack_delay=tuning["ack_delay"],
        initial_rto=tuning["initial_rto"],
        backoff_limit=tuning["backoff"],
        retry_limit=tuning["retry_limit"],
        least_pause=LEAST_PAUSE_TICKS,
        longest_pause=LONGEST_PAUSE_TICKS,
    )


class Piece(NamedTuple):
    offset: int
    length: int
    last: bool


def cut(length: int, mtu: int) -> Iterator[Piece]:
    """A message's packets. An empty message has one."""
    for offset in range(0, max(length, 1), mtu):
        yield Piece(offset, min(mtu, length - offset), offset + mtu >= length)


class Reply(NamedTuple):
    """An ACK or NACK, less the receiver's own timestamps."""

    kind: PacketType
    fields: dict[str, int]


@dataclass
class Buffer:
    capacity: int
    pieces: dict[int, bytes] = field(default_factory=dict)
    """By offset."""
    last_psn: int | None = None
    length: int = 0
    has_failed: bool = False
    """Memory refused one of its writes."""


class Origin(NamedTuple):
    """Who may send to a connection."""

    ip: int
    connection: int


class Receiving:
    """The receiving half of one incarnation. Message n goes into ``buffers[n]``.

    The first ``completed`` of them are whole. Once it ``has_aborted``, the others are lost.
    """

    def __init__(
        self, settings: TransportSettings, incarnation: int, first_psn: int, peer: Origin
    ) -> None:
        self.policy, self.incarnation, self.peer = policy_for(settings), incarnation, peer
        self.has_aborted = False
        self._by_slot: dict[int, Buffer] = {}
        self.not_ready_wait = settings.tuning()["not_ready_wait"]
        self.state = recovery.Receiver(base_psn=first_psn)
        self.bitmap = [0] * words_for(settings.window)
        self.buffers: list[Buffer] = []
        self.completed = 0
        self._echo: dict[str, int] = {}
        self._marks = 0

    def take(
        self, packet: Packet, now: int, telemetry: int = 0, *, write_fails: bool = False
    ) -> Reply | None:
        """An intact frame of data arrives. Returns the answer that it calls for at once."""
        given = packet.fields
        origin = Origin(packet.ip["source"], given["source"])
        if given["incarnation"] != self.incarnation or origin != self.peer:
            return None
        hops = min((wire.INITIAL_TTL - packet.ip["ttl"]) % 256, _MAX_HOPS)
        self._echo = {"t1": given["timestamp"], "path": given["path"], "hops": hops}
        self._echo["telemetry"] = telemetry
        psn, rsn = unwrap(given["psn"], self.state.base_psn), unwrap(given["rsn"], self.completed)
        self.has_aborted |= bool(given["abort"])
        if self.has_aborted:
            return self._nack(psn, NackCode.ABORTED, 0)
        if self._is_new(psn):
            if rsn >= len(self.buffers):
                return self._nack(psn, NackCode.NOT_READY, self.not_ready_wait)
            reach = given["offset"] + given["length"]
            if rsn < self.completed or reach > self.buffers[rsn].capacity:
                return self._nack(psn, NackCode.BAD_REQUEST, 0)

        wants_ack = bool(given["ack_request"])
        kept, answer = recovery.receive(self.policy, self.state, self.bitmap, psn, wants_ack, now)
        if kept:
            self.buffers[rsn].has_failed |= write_fails
            self._place(packet, psn, self.buffers[rsn])
        return None if answer == SILENCE else self.acknowledge(answer == OUT_OF_WINDOW)

    def acknowledge(self, out_of_window: bool = False) -> Reply:
        """Also call this once ``state.answer_at`` has come."""
        recovery.answered(self.state)
        fields = self._common() | {"marks": self._marks}
        fields["out_of_window"] = wire.DATA_OUT_OF_WINDOW if out_of_window else 0
        self._marks = 0
        failed = sum(buffer.has_failed << slot for slot, buffer in self._by_slot.items())
        if not self.state.span and not failed:
            return Reply(PacketType.BACK, fields)
        bitmap = sum(word << WORD_BITS * n for n, word in enumerate(self.bitmap))
        return Reply(
            PacketType.EACK, fields | {"acked": bitmap, "received": bitmap, "failed": failed}
        )

    def _is_new(self, psn: int) -> bool:
        place = psn - self.state.base_psn
        return 0 <= place < self.policy.window and not has_bit(self.bitmap, place)

    def _place(self, packet: Packet, psn: int, buffer: Buffer) -> None:
        given = packet.fields
        self._marks += packet.ip["ecn"] == wire.ECN_MARKED
        self._by_slot[given["slot"]] = buffer
        buffer.pieces[given["offset"]] = packet.payload
        if given["last"]:
            buffer.last_psn, buffer.length = psn, given["offset"] + given["length"]
        while self.completed < len(self.buffers):
            last_psn = self.buffers[self.completed].last_psn
            if last_psn is None or last_psn >= self.state.base_psn:
                break
            self.completed += 1

    def _common(self) -> dict[str, int]:
        return self._echo | {
            "incarnation": self.incarnation,
            "data_base": self.state.base_psn % 2**32,
        }

    def _nack(self, psn: int, code: NackCode, wait: int) -> Reply:
        fields = {"psn": psn % 2**32, "code": code, "rnr_timeout": wait}
        return Reply(PacketType.NACK, self._common() | fields)
