"""The transport's ports and tables, and what its stages hand to each other."""

from typing import Any

from amaranth import Const, signed
from amaranth.lib import data
from amaranth.utils import exact_log2

from ...defs.pacer.settings import LENGTH_BITS as PACED_LENGTH_BITS
from ...defs.pacer.settings import TIME_BITS
from ...defs.swift.events import EVENT_PORTS, RESPONSE_PORTS
from ...defs.transport.registers import transport_registers
from ...defs.transport.settings import MIN_MTU, STAMP_BITS, WAIT_BITS, TransportSettings
from ...defs.transport.wire import KEY_BITS, REMOTE_ADDRESS_BITS, SLOT_BITS
from ...defs.transport.work import LENGTH_BITS
from ..lib.logic import struct
from ..lib.streams import axis_layout

LABEL_BITS = 20
PATH_BITS = 8
MIN_MTU_BITS = exact_log2(MIN_MTU)
PACKET_INDEX_BITS = LENGTH_BITS - MIN_MTU_BITS
"""Counts the packets of one message."""
EVENT_COUNT_BITS = 8
"""Counts a connection's events and responses, to tell whether any is outstanding."""
TICKET_BITS = 12
"""Numbers the payloads asked of memory, which answers in order."""
MOST_DESCRIPTORS = 7
"""Of one connection, in the pacer. So many of the longest frames fit a descriptor's length."""
AXI_PAGE_BYTES = 4096
AXI_BURST_BEATS = 256
OUTCOME = struct(is_write=1, has_immediate=1, immediate=32)
VERB = struct(**OUTCOME.members, key=KEY_BITS, address=REMOTE_ADDRESS_BITS)
"""What makes a message more than a send; all 0 for one. Every packet of it carries this."""


def takes_buffer(message: Any) -> Any:
    """All do but a write with no immediate value, which has no RSN of its own either."""
    if "verb" not in message.shape().members:
        return Const(1)
    return ~message.verb.is_write | message.verb.has_immediate


class Layouts:
    """A connection's messages, like its buffers, are a ring of ``settings.messages`` slots."""

    def __init__(
        self,
        settings: TransportSettings,
        *,
        verbs: bool = False,
        reports_mtu: bool = False,
        timed: bool = False,
    ) -> None:
        self.settings, self.verbs, self.reports_mtu = settings, verbs, reports_mtu
        self.timed, self._time = timed, {"time": TIME_BITS} if timed else {}
        self._verb = {"verb": VERB} if verbs else {}
        self._outcome = {"verb": OUTCOME} if verbs else {}
        self.window_bits = exact_log2(settings.window)
        self.ring_bits = exact_log2(settings.messages)
        self.lane_bits = exact_log2(settings.bus_bytes)
        self.page_bits = exact_log2(min(AXI_PAGE_BYTES // settings.bus_bytes, AXI_BURST_BEATS))
        """Counts the beats between two places at which a burst must end."""
        self.connection = exact_log2(settings.connections)
        self.slot = self.ring_bits + 1
        """One bit more than an index, which tells a full ring from an empty one."""
        self.count = self.window_bits + 1
        self.near_psn = self.window_bits + 2
        """Enough of a PSN to order it against the window."""
        self.far_psn = PACKET_INDEX_BITS + self.slot
        """Enough of a PSN to order it against every posted message."""
        self.size = settings.mtu.bit_length()
        self.most_beats = settings.mtu // settings.bus_bytes + 1
        """That a payload can touch."""
        self.beats = self.most_beats.bit_length()
        self._ports()
        self._packets()
        self._tables()

    def register(self, name: str) -> data.StructLayout | int:
        """Its fields, or else its width."""
        register = transport_registers(self.settings)[name]
        fields = {field.name: field.width for field in register.fields}
        return struct(**fields) if fields else register.width

    def registers(self, *names: str) -> data.StructLayout:
        return struct(**{name: self.register(name) for name in names})

    def _ports(self) -> None:
        settings, connection = self.settings, self.connection
        tag = settings.tag_bits
        self.work = struct(
            connection=connection,
            address=settings.address_bits,
            length=LENGTH_BITS,
            tag=tag,
            **self._verb,
        )
        self.send = struct(**self.work.members, **self._time)
        self.sent = struct(connection=connection, tag=tag, status=3)
        self.received = struct(
            connection=connection, tag=tag, status=3, length=LENGTH_BITS, **self._outcome
        )
        self.access = struct(
            connection=connection, key=KEY_BITS, address=REMOTE_ADDRESS_BITS, length=33
        )
        self.frames_in = axis_layout(settings.width, user_bits=1 + settings.telemetry_bits)
        self.frames_out = axis_layout(settings.width, dest_bits=1)
        event = EVENT_PORTS | {"telemetry": settings.telemetry_bits}
        event |= {"mtu": 3} if self.reports_mtu else {}
        self.event = struct(flow=connection, **event, path=PATH_BITS)
        self.response = struct(flow=connection, **RESPONSE_PORTS)
        self.descriptor = struct(flow=connection, length=PACED_LENGTH_BITS, **self._time)
        self.departure = struct(flow=connection, label=LABEL_BITS, path=PATH_BITS)
        self.refusal = struct(flow=connection)

    def _packets(self) -> None:
        settings, connection = self.settings, self.connection
        self.echo = struct(t1=32, t2=32, hops=4, path=PATH_BITS, telemetry=settings.telemetry_bits)
        push = {"connection": connection, "incarnation": 16, "psn": 32, "rsn": 32, "offset": 32}
        push |= {"length": self.size, "last": 1, "ack_request": 1, "abort": 1, "slot": SLOT_BITS}
        push |= self._verb
        self.data_out = struct(**push, t1=32, label=LABEL_BITS, path=PATH_BITS)
        self.data_in = struct(**push, echo=self.echo, is_marked=1, ipv6=1, is_peer=1)
        answer = {"connection": connection, "incarnation": 16, "echo": self.echo}
        answer |= {"marks": 14, "out_of_window": 1, "is_nack": 1, "not_ready": 1, "aborted": 1}
        self.answer = struct(
            **answer,
            base=32,
            detail=settings.window,  # an ACK's bitmap, or the PSN that a NACK refuses
            has_holes=1,
            waits=1,  # for the writes before it, as it may complete a message
        )
        self.failures = struct(failed=1 << SLOT_BITS, is_extended=1)
        """An EACK's bitmap of failed writes, and whether the ACK must be an EACK."""
        self.answer_out = struct(answer=self.answer, failures=self.failures)
        self.answer_in = struct(
            **answer,
            psn=32,  # an ACK's base, or the PSN that a NACK refuses
            bitmap=settings.window,
            failed=settings.messages,
            is_peer=1,
            rnr_timeout=5,
            ones=self.count,  # bits set in the bitmap
            span=self.count,  # bits up to the highest one set
            t3=32,
            t4=32,
        )
        self.release = struct(connection=connection, label=LABEL_BITS, path=PATH_BITS, refused=1)
        """What the pacer gives back for a descriptor: a departure or a refusal."""
        self.command = struct(connection=connection, op=2)
        self.hole = struct(connection=connection, psn=self.near_psn)
        self.transfer = struct(
            valid=1, address=settings.address_bits, length=self.size, ipv6=1, is_kept=1
        )
        """A packet's payload: where it lies in memory, or belongs."""
        self.beat = struct(data=settings.width, is_faulty=1)
        self.placed_beat = struct(
            data=settings.width, keep=settings.bus_bytes, last=1, ends_burst=1, is_faulty=1
        )
        """A beat of payload, in the lanes where it is wanted."""
        self.frame_beat = struct(data=settings.width, last=1)
        self.commit = struct(
            writes=1,  # a payload, which memory must answer first
            is_first=1,  # no other packet of its message has been kept
            slot=self.ring_bits,  # of its buffer
            sender_slot=SLOT_BITS,  # of its message
            opens=1,
            releases=1,  # the next answer that waits
            completes=1,
            done_slot=self.ring_bits,  # of the buffer that completes
            completion=self.received,
        )
        """What one operation of the receiver did, in the order of the writes."""

    def _tables(self) -> None:
        settings, slot, count = self.settings, self.slot, self.count
        self.peer = struct(mac=48, ip=128, ipv6=1, connection=24, label=LABEL_BITS, incarnation=16)
        self.opening = struct(connection=self.connection, peer=self.peer)
        waits = dict.fromkeys(("rto", "slack", "probe_wait"), WAIT_BITS)
        self.grant = struct(window=count, **waits, responses=EVENT_COUNT_BITS)
        self.packet = struct(at=STAMP_BITS, resent=1, slot=slot)
        self.message = struct(
            address=settings.address_bits,
            first_psn=PACKET_INDEX_BITS,
            last_psn=self.far_psn,
            last_length=self.size,
            **self._time,
            **({"verb": VERB, "rsn": 32} if self.verbs else {}),
        )
        self.message_end = struct(last_psn=self.far_psn, tag=settings.tag_bits)
        # Slots from ``done`` to ``tail`` are in use. The first ``flushing`` of them belong to an
        # incarnation that has ended, and only wait to be reported.
        ring = {"open": 1, "incarnation": 16, "done": slot, "tail": slot, "flushing": slot}
        frame = self.size + 1
        self.sender = struct(
            **ring,
            flush_status=3,
            ipv6=1,
            mtu=3,
            sending=slot,  # the message that ``next`` belongs to
            rsn=32,  # and its number; with verbs, that of the next posted that takes a buffer
            base=self.far_psn,
            next=32,
            last_posted=self.far_psn,
            outstanding=count,  # from ``base`` to ``next``
            missing=count,  # those of them not known to have arrived
            in_pacer=range(MOST_DESCRIPTORS + 1),
            # Bytes sent that the pacer has not been told of; negative after a deposit's return.
            unpaid=signed(frame + MOST_DESCRIPTORS.bit_length()),
            deposit=frame,
            events=EVENT_COUNT_BITS,
            duplicates=3,  # the latest of them, that were ACKs of nothing new
            searching=1,  # for a hole
            mending=1,  # that search follows a retransmission, and new data waits for it
            retry=1,  # a lost packet waits for the next departure
            retry_psn=self.near_psn,
            retry_slot=slot,
            measured=1,
            newest=STAMP_BITS,  # when the newest packet known to have arrived was sent
            rtt=WAIT_BITS,  # that packet's round trip
            lost_by=STAMP_BITS,  # whatever left by then and has not arrived is lost
            may_probe=1,
            holding=1,  # the receiver is not ready
            throttled=1,  # and has taken nothing since
            active_at=STAMP_BITS,  # the last new packet or progress; while holding, its end
            timeouts=8,  # in a row; while aborting, the aborts sent
            failed=settings.messages,  # by slot, as the latest ACK had it
            last_read=TICKET_BITS,  # the ticket of the latest packet
            fence=TICKET_BITS,  # nothing completes until this ticket has been read
            is_fenced=1,
            aborting=1,  # it has failed, and the peer has not confirmed that it knows
            abort_is_due=1,
            **({"is_timed": 1} if self.timed else {}),  # a message was posted ahead of its time
        )
        self.buffer = struct(address=settings.address_bits, capacity=LENGTH_BITS)
        self.ending = struct(psn=STAMP_BITS, length=LENGTH_BITS, **self._outcome)
        self.receiver = struct(
            **ring,
            head=slot,  # the oldest buffer of this incarnation
            rsn=32,  # and its message's number
            aborted=1,  # the peer has failed or fallen silent
            heard_at=STAMP_BITS,  # its last packet, or the start of the wait for one
            is_uncommitted=1,  # the next answer must wait for the writes so far
            started=settings.messages,  # by slot: some packet has arrived
            ended=settings.messages,  # by slot: the last packet has arrived
            base=32,
            bitmap=settings.window,
            unanswered=8,
            owes_ack=1,
            answer_at=STAMP_BITS,
            echo=self.echo,
            marks=14,
        )
