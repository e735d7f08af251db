"""What each operation does to the sending half of a connection."""

from typing import Any

from amaranth import Module, Mux, Signal

from ...defs.swift.events import EventKind
from ...defs.transport.registers import Op
from ...defs.transport.work import Status
from ..lib.logic import named, struct
from ..lib.registers import RegisterFile
from ..lib.timeline import Timeline
from .bits import assign
from .dispatch import JUDGED
from .layouts import Layouts

SMALL_WINDOW = 2
"""Up to here every packet asks for an ACK."""

_EFFECTS = struct(
    posts=1,
    sends=1,
    ack_request=1,
    snapshot=1,
    hunts=1,
    revisits=1,
    reports=1,
    event=2,
    completes=1,
    status=3,
    probes=1,
    times_out=1,
    fails=1,
)


class SenderRules:
    """Decides during ``JUDGED``. A cycle later ``new`` is the state and ``does`` the effects."""

    def __init__(self, m: Module, t: Timeline, layouts: Layouts, registers: RegisterFile) -> None:
        self.m, self.t, self.registers = m, t, registers
        self.old, self.now = t.at(JUDGED, "state"), t.at(JUDGED, "now")
        self.new: Any = Signal(layouts.sender, name="judged_state", reset_less=True)
        self.does: Any = Signal(_EFFECTS, name="effects")
        self.may_hunt, self.may_complete = Signal(), Signal()
        self._is_ending = Signal()

        m.d.sync += [self.new.eq(self.old), self.does.eq(0)]
        kind = self["kind"]
        for name, rule in (("post", self._post), ("turn", self._turn), ("answer", self._answer)):
            with m.If(kind[name]):
                rule()
        with m.If(kind.suspect):
            self._set(hunting=0)
            with m.If(self.old.hunt_is_stale):
                self._hunt()
        with m.If(kind.visit):
            self._visit()
        with m.If(self["examines"]):
            self._examine()
        with m.If(kind.host):
            self._command()
        with m.If(self._is_ending):
            self._set(open=0, doomed=self["held"], sending=self.old.tail, retry=0)
            self._do(revisits=1)
        with m.Elif((kind.visit | kind.answer) & self.may_complete):
            self._complete()
        with m.If(kind.host & (self["host"].op == Op.OPEN)):
            self._open()

    def __getitem__(self, name: str) -> Any:
        return self.t.at(JUDGED, name)

    def _set(self, **fields: Any) -> None:
        self.m.d.sync += assign(self.new, **fields)

    def _do(self, **effects: Any) -> None:
        self.m.d.sync += assign(self.does, **effects)

    def _end(self, status: Status) -> None:
        self.m.d.comb += self._is_ending.eq(1)
        self._set(doom=status)

    def _hunt(self) -> None:
        with self.m.If(self.may_hunt & (~self.old.hunting | self["kind"].suspect)):
            self._set(hunting=1, hunt_is_stale=0)
            self._do(hunts=1)

    def _command(self) -> None:
        with self.m.If((self["host"].op != Op.QUERY) & self.old.open):
            self._end(Status.CLOSED)

    def _open(self) -> None:
        registers, psn = self.registers, self.registers["send_psn"]
        self._set(**{name: registers["options", name] for name in ("incarnation", "mtu", "ipv6")})
        self._set(open=1, rsn=0, base=psn, next=psn, last_posted=psn - 1, outstanding=0, missing=0)
        self._set(measured=0, rtt=0, newest=self["long_ago"], lost_by=self["long_ago"])
        self._set(may_probe=0, holding=0, throttled=0, timeouts=0)
        self._do(reports=1, event=EventKind.OPEN)

    def _post(self) -> None:
        with self.m.If(self.old.open & ~self["held"][-1]):
            self._set(tail=self.old.tail + 1, last_posted=self["last_psn"])
            self._do(posts=1)
        with self.m.Else():
            self._do(completes=1, status=Mux(self.old.open, Status.QUEUE_FULL, Status.NOT_OPEN))

    def _turn(self) -> None:
        """The pacer lets the connection send: a lost packet first, within the window too."""
        m, old = self.m, self.old
        self._set(in_pacer=0, retry=old.retry & self["turn"].refused)
        with m.If(self["may_send"] & old.retry & self["retry_fits"]):
            self._do(sends=1, ack_request=1)
            self._hunt()
        with m.If(self["may_send"] & ~old.retry & self["has_new"]):
            self._set(next=old.next + 1, outstanding=old.outstanding + 1, missing=old.missing + 1)
            self._set(active_at=self.now, may_probe=1)
            with m.If(self["is_last"]):
                self._set(sending=old.sending + 1, rsn=old.rsn + 1)
            is_final = self["is_last"] & self["is_only_message"]
            self._do(sends=1, ack_request=is_final | (self["window"] <= SMALL_WINDOW))

    def _answer(self) -> None:
        m, old, answer, t1 = self.m, self.old, self["answer"], self["late_answer"].echo.t1
        self._do(reports=self["is_current"] & ~answer.is_nack, event=EventKind.ACK)
        with m.If(self["is_ack"]):
            with m.If(self["gains"] | self["advances"]):
                self._set(base=answer.psn, outstanding=self["left"], missing=self["missing"])
                self._set(retry=old.retry & ~self["covers_retry"], timeouts=0)
                self._set(hunt_is_stale=1)
                self._do(snapshot=1)
                with m.If(~old.holding):
                    self._set(active_at=self.now, may_probe=1, throttled=0)
            with m.If(self["is_newer"] & self["is_sane"]):
                self._set(newest=t1, rtt=self["rtt"], measured=1)
            with m.If(answer.out_of_window & self["is_after_loss"] & self["is_sane"]):
                self._set(lost_by=t1)
        with m.If(self["is_nack"] & ~answer.not_ready):
            self._end(Status.REMOTE_ERROR)
            self._do(fails=1)
        with m.If(self["is_nack"] & answer.not_ready & self["is_after_loss"]):
            self._set(holding=1, throttled=1, active_at=self["resume_at"], lost_by=self.now)
            self._set(retry=0, may_probe=0, timeouts=0)

    def _visit(self) -> None:
        m = self.m
        with m.If(self["newest_is_stale"]):
            self._set(newest=self["long_ago"])
        with m.If(self["loss_is_stale"]):
            self._set(lost_by=self["long_ago"])
        with m.If(self.old.holding & self["hold_is_over"]):
            self._set(holding=0)
            self._do(revisits=1)

    def _examine(self) -> None:
        m, is_oldest, packet = self.m, self["kind"].visit, self["packet"]
        self._set(retry=1, retry_psn=self["examined"], retry_slot=packet.slot)
        with m.If(self["is_written_off"] | self["is_hole"]):
            self._do(reports=~self["is_written_off"], event=EventKind.SACK_LOSS)
        with m.Elif(is_oldest & self["has_expired"]):
            self._set(timeouts=self.old.timeouts + 1, may_probe=0, lost_by=self["expired_by"])
            self._do(reports=~self["gives_up"], event=EventKind.TIMEOUT)
            self._do(times_out=~self["gives_up"], fails=self["gives_up"])
            with m.If(self["gives_up"]):
                self._end(Status.RETRY_LIMIT)
        with m.Elif(is_oldest & self["is_probe_due"]):
            self._set(may_probe=0)
            self._do(probes=1)
        with m.Else():
            self._set(retry=0)
            # Behind a packet that has left only once, all left later still.
            with m.If(packet.resent):
                self._hunt()

    def _complete(self) -> None:
        old = self.old
        is_delivered = self["was_delivered"] | self["is_ack"] & self["is_delivered"]
        is_doomed = named(self.m, old.doomed.any(), "is_doomed")
        with self.m.If(is_doomed | self["oldest_has_left"] & is_delivered):
            self._set(done=old.done + 1, doomed=old.doomed - is_doomed)
            self._do(completes=1, status=Mux(is_doomed, old.doom, Status.OK))
            self._do(revisits=(old.done + 1)[: len(old.done)] != old.sending)
