"""Replays a pair's trace through the golden model.

The receiver must give the model's answers exactly. The sender acts some cycles after the model
would, so each thing that it does must be one that the model allows, to within ``SLACK_TICKS``.
What the completions promise has been checked during the run, by ``claims``.
"""

import copy
import ipaddress
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ....defs.swift.events import ONE_PACKET, TIME_MASK, EventKind
from ....defs.transport.wire import NackCode, PacketType
from ...models.recovery import sender as recovery
from ...models.recovery.policy import ACK, NACK, NEVER, OUT_OF_WINDOW, WORD_BITS, words_for
from ...models.transport.connection import Buffer, Origin, Receiving, policy_for
from ...models.transport.packets import Packet, is_intact, parse, unwrap
from .pair import IPS, MACS, Pair
from .world import DELIVERED, EVENT, HEADER_BYTES, RESPONSE, SENT

SLACK_TICKS = 2
_INCARNATION = 1


@dataclass
class Findings:
    answers: int = 0
    packets: int = 0
    retransmits: int = 0
    worst_lag_ticks: int = 0
    """The longest that new data went ahead of a packet that the model had called lost."""
    mismatches: list[str] = field(default_factory=list)


def audit(pair: Pair) -> Findings:
    """The trace must be whole, from a run with no register access and ``ack_every`` of 1."""
    findings, window = Findings(), pair.settings.window
    frames: dict[tuple[int, int, int, bool], list[tuple[int, Packet]]] = defaultdict(list)
    control: dict[tuple[int, int, int], list[Any]] = defaultdict(list)
    for row in pair.trace:
        what, side = int(row["what"]), int(row["end"])
        if what in (EVENT, RESPONSE):
            control[what, side, int(row["flow"])].append(row)
        elif what == SENT or _is_sound(row):
            packet = parse(row["header"].tobytes(), window)
            number = packet.fields["connection"]
            if what == DELIVERED and packet.ip["source"] != _peer_ip(pair, side, number):
                continue
            is_data = packet.kind == PacketType.PUSH_DATA
            frames[what, side, number, is_data].append((int(row["cycle"]), packet))
    for side in range(2):
        for number in range(int(pair.plan["connections"])):

            def differ(text: str, where: str = f"end {side}, connection {number}") -> None:
                findings.mismatches.append(f"{where}: {text}")

            data, answers = frames[DELIVERED, side, number, True], frames[SENT, side, number, False]
            peer = Origin(_peer_ip(pair, side, number), number)
            findings.answers += _audit_receiver(pair, peer, data, answers, differ)
            data, answers = frames[SENT, side, number, True], frames[DELIVERED, side, number, False]
            events, responses = (control[what, side, number] for what in (EVENT, RESPONSE))
            _SenderAudit(pair, side, findings, differ).replay(data, answers, events, responses)
    return findings


def _is_sound(row: Any) -> bool:
    """A frame longer than the trace keeps is taken to be undamaged."""
    frame = row["header"][: row["length"]].tobytes()
    if row["is_bad"] or frame[:6] != bytes.fromhex(MACS[row["end"]].replace(":", "")):
        return False
    return row["length"] > HEADER_BYTES or is_intact(frame)


def _peer_ip(pair: Pair, side: int, connection: int) -> int:
    return int(ipaddress.ip_address(IPS[1 - side][pair.opening.ipv6(connection)]))


def _audit_receiver(
    pair: Pair,
    peer: Origin,
    data: list[tuple[int, Packet]],
    answers: list[tuple[int, Packet]],
    differ: Callable[[str], None],
) -> int:
    model = Receiving(pair.settings, _INCARNATION, pair.opening.first_psn, peer)
    for (cycle, packet), (_, answer) in zip(data, answers, strict=False):
        # When buffers were posted is not traced: the first packet taken shows that one is there.
        is_refused = answer.fields.get("code") == NackCode.NOT_READY
        while not is_refused and len(model.buffers) <= packet.fields["rsn"]:
            model.buffers.append(Buffer(int(pair.plan["most_bytes"])))
        reply = model.take(packet, 0)
        if (
            reply is None
            or reply.kind != answer.kind
            or reply.fields.items() - answer.fields.items()
        ):
            differ(f"the data of cycle {cycle} was answered with {answer.fields}, not {reply}")
            break
    if len(data) != len(answers):
        differ(f"{len(data)} packets had {len(answers)} answers")
    return len(answers)


class _SenderAudit:
    def __init__(
        self, pair: Pair, side: int, findings: Findings, differ: Callable[[str], None]
    ) -> None:
        self.pair, self.findings, self.differ = pair, findings, differ
        self.first_tick, self.shift = pair.first_ticks[side], pair.settings.cc_shift
        self.policy, first = policy_for(pair.settings), pair.opening.first_psn
        # The model times out only when asked to, as it would otherwise always be the first.
        self.sender = recovery.Sender(base_psn=first, next=first, end=NEVER, rto=NEVER >> 12)
        self.ring = [recovery.Sent() for _ in range(self.policy.window)]
        self.rtos: deque[tuple[int, int, int]] = deque()
        self.windows = deque([(0, max(-int(-pair.opening.cwnd // 1), 1))])
        self.lost_at: dict[int, int] = {}

    def replay(
        self,
        data: list[tuple[int, Packet]],
        answers: list[tuple[int, Packet]],
        events: list[Any],
        responses: list[Any],
    ) -> None:
        steps = sorted(self._steps(data, answers, events, responses), key=lambda step: step[:2])
        known = len(self.findings.mismatches)
        for now, _, act, arguments in steps:
            self._run_timers(now)
            act(now, *arguments)
            if len(self.findings.mismatches) > known:
                return

    def _steps(
        self,
        data: list[tuple[int, Packet]],
        answers: list[tuple[int, Packet]],
        events: list[Any],
        responses: list[Any],
    ) -> Iterator[tuple[int, int, Callable[..., None], tuple[Any, ...]]]:
        def tick(cycle: int) -> int:
            return self.first_tick + int(cycle / self.pair.cycles_per_tick)

        def t4(event: Any) -> int:
            return unwrap(int(event["t4"]) >> self.shift, tick(event["cycle"]), 32 - self.shift)

        acks = [packet for _, packet in answers if packet.kind != PacketType.NACK]
        ack_events = [event for event in events if event["kind"] == EventKind.ACK]
        if len(acks) != len(ack_events):
            self.differ(f"{len(acks)} ACKs gave {len(ack_events)} events")
        for packet, event in zip(acks, ack_events, strict=False):
            yield t4(event), 0, self._take_ack, (packet, event)
        for row in responses:
            yield tick(row["cycle"]), 1, self._take_response, (row,)
        for event in events:
            if event["kind"] == EventKind.TIMEOUT:
                # A tick is many cycles, so a timeout can come before the ACKs that share it.
                same_tick = [ack["cycle"] for ack in ack_events if t4(ack) == t4(event)]
                is_first = bool(same_tick) and event["cycle"] < min(same_tick)
                yield t4(event), -1 if is_first else 2, self._time_out, (event,)
        for cycle, packet in data:
            yield unwrap(packet.fields["timestamp"], tick(cycle)), 3, self._send, (packet,)
        for cycle, packet in answers:
            if packet.kind == PacketType.NACK:
                yield tick(cycle) + SLACK_TICKS, 4, self._take_nack, ()

    def _note_losses(self, now: int, sender: recovery.Sender, ring: list[recovery.Sent]) -> None:
        if sender.lost:
            for psn in range(sender.base_psn, sender.next):
                if ring[psn % len(ring)].status == recovery.LOST:
                    self.lost_at.setdefault(psn, now)

    def _run_timers(self, now: int) -> None:
        policy, sender, ring = self.policy, self.sender, self.ring
        while (due := recovery.deadline(policy, sender, ring)) <= now:
            recovery.expire(policy, sender, ring, due)
            self._note_losses(now, sender, ring)
        if due <= now + SLACK_TICKS:  # the gateware may act on this before it sees what comes now
            sender, ring = copy.copy(sender), [copy.copy(packet) for packet in ring]
            while recovery.deadline(policy, sender, ring) <= now + SLACK_TICKS:
                recovery.expire(policy, sender, ring, now + SLACK_TICKS)
            self._note_losses(NEVER, sender, ring)

    def _take_ack(self, now: int, packet: Packet, event: Any) -> None:
        given, sender = packet.fields, self.sender
        bits = given.get("received", 0)
        bitmap = [
            bits >> WORD_BITS * n & (1 << WORD_BITS) - 1
            for n in range(words_for(self.policy.window))
        ]
        kind = OUT_OF_WINDOW if given["out_of_window"] else ACK
        base, echo = unwrap(given["data_base"], sender.base_psn), unwrap(given["t1"], now)
        answer = recovery.Answer(kind, base, bits.bit_length(), echo)
        arrived, _ = recovery.acknowledge(self.policy, sender, self.ring, answer, bitmap, now)
        self._note_losses(now, sender, self.ring)
        times = {"t1": given["t1"], "t2": given["t2"], "t3": given["timestamp"]}
        expected = {name: time << self.shift & TIME_MASK for name, time in times.items()}
        expected |= {
            "acked": arrived,
            "hops": given["hops"],
            "marked": min(given["marks"], arrived),
        }
        if (found := {name: int(event[name]) for name in expected}) != expected:
            self.differ(f"the event of tick {now} is {found}, not {expected}")

    def _take_nack(self, now: int) -> None:
        answer = recovery.Answer(NACK, self.sender.base_psn, 0, -1)
        recovery.acknowledge(self.policy, self.sender, self.ring, answer, [], now)
        self.sender.timeouts = 0
        self._note_losses(NEVER, self.sender, self.ring)

    def _take_response(self, now: int, row: Any) -> None:
        self.windows.append((now, max(-(-int(row["cwnd"]) // ONE_PACKET), 1)))
        self.rtos.append((now, int(row["rto"]) >> self.shift, int(row["cycle"])))
        self.sender.cwnd = self.windows[-1][1]
        if self.sender.newest >= 0:
            self.sender.srtt = max(int(row["srtt"]) >> self.shift, 1)
            self.sender.hole_at = now  # the gateware looks again at each response

    def _time_out(self, now: int, event: Any) -> None:
        sender = self.sender
        oldest = self.ring[sender.base_psn % len(self.ring)]
        if oldest.status == recovery.LOST:  # by a probe that the gateware had yet to send
            oldest.status = recovery.IN_FLIGHT
            sender.lost -= 1
        while len(self.rtos) > 1 and self.rtos[1][0] < now - SLACK_TICKS:
            self.rtos.popleft()
        # The response to this very timeout can share its tick.
        sender.rto = min((rto for _, rto, cycle in self.rtos if cycle < event["cycle"]), default=0)
        if recovery.expire(self.policy, sender, self.ring, now + SLACK_TICKS) != recovery.TIMEOUT:
            self.differ(f"the timeout of tick {now} is early")
        sender.rto = NEVER >> 12
        self._note_losses(NEVER, sender, self.ring)

    def _send(self, now: int, packet: Packet) -> None:
        sender, findings = self.sender, self.findings
        psn = unwrap(packet.fields["psn"], sender.next)
        while len(self.windows) > 1 and self.windows[1][0] < now - SLACK_TICKS:
            self.windows.popleft()
        window = min(max(window for _, window in self.windows), self.policy.window)
        findings.packets += 1
        if psn > sender.next or psn >= sender.base_psn + window:
            self.differ(
                f"PSN {psn} left at tick {now}, outside a window of {window} from {sender.base_psn}"
            )
        elif psn == sender.next:
            overdue = self.lost_at.get(recovery.next_psn(self.policy, sender, self.ring), now)
            findings.worst_lag_ticks = max(findings.worst_lag_ticks, now - overdue)
            recovery.send(self.policy, sender, self.ring, psn, now)
        elif self.lost_at.pop(psn, None) is None or not packet.fields["ack_request"]:
            self.differ(f"PSN {psn} left again at tick {now}, but the model does not call it lost")
        else:
            findings.retransmits += 1
            self._send_again(now, psn)

    def _send_again(self, now: int, psn: int) -> None:
        sender, sent = self.sender, self.ring[psn % len(self.ring)]
        if psn >= sender.base_psn and sent.status != recovery.RECEIVED:
            sender.lost += sent.status != recovery.LOST
            recovery.send(self.policy, sender, self.ring, psn, now)
            sender.lost_from = sender.base_psn  # the gateware need not start with the lowest
