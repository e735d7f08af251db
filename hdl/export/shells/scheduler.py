"""The pacer as the transmit scheduler of a Corundum interface."""

from enum import IntEnum
from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import memory, stream, wiring

from ....defs.ethernet import MIN_FRAME_BYTES
from ....defs.pacer.commands import PaceOp
from ....defs.pacer.registers import pacer_registers
from ....defs.pacer.settings import LENGTH_BITS, PacerSettings
from ....defs.registers import ADDRESS_BITS, WORD_BITS, WORD_BYTES
from ...lib.axil import AxiLite, axil_signature
from ...lib.decoder import split_bus
from ...lib.logic import named, registered, struct
from ...lib.ports import Component, In, Out
from ...lib.streams import Fifo, fired
from ...lib.table import EventTable, Source
from .exported import Exported
from .port_meter import PortMeter
from .snoop import copy_of, is_written

TAG_BITS = 6
IN_PACER = 24
"""Descriptors of one queue: a queue that runs out of them loses the rest of its turn."""
_PILED_UP = 4
GUESS_BITS, _GUESS_SHIFT = 8, 6
"""A guess at a frame's length beyond the least, in 64 bytes. It is the descriptor's tag."""
_MEAN_BITS = GUESS_BITS + _GUESS_SHIFT
_MEAN_SHIFTS = {1: 1, 3: 2, 7: 3, 15: 5}
"""A guess is the queue's mean length. From so many frames on, each weighs 2 ** -shift in it."""
_CHARGE_BITS = 14
"""A larger debt is paid in parts."""
_QUEUE = struct(
    enabled=1,
    rung=1,  # a doorbell has come since the last request
    active=1,  # the engine has not found it empty since
    pace=2,
    in_pacer=IN_PACER.bit_length(),
    in_engine=TAG_BITS + 1,
    window=TAG_BITS + 1,  # a paced queue may have one more than this in both together
    crowded=1,  # the pacer has refused it since its last departure
    frames=max(_MEAN_SHIFTS).bit_length(),  # since reset; it saturates
    mean=_MEAN_BITS,  # of its frames' bytes beyond the least
    owed=signed(LENGTH_BITS + TAG_BITS + 2),  # wire bytes sent or guessed, less those charged
)


class _Pace(IntEnum):
    DEFAULT = 0
    PACED = 1
    UNPACED = 2


class CorundumScheduler(Component):
    """Asks the engine for a queue's next frame each time that the pacer lets the queue send.

    A frame's length is known only once it has left, so a descriptor is charged a guess, and a later
    one the error. A paced queue has only as many guesses open as its ``window``, which grows while
    the engine's round trip leaves the pacer without any of them, and shrinks while they pile up.
    The pacer's line follows the port, so that frames wait in the pacer and not in the engine.

    A ``doorbell`` says that a queue has new frames. ``m_request`` stops while ``enable`` is low.
    """

    def __init__(self, pacer: Exported[PacerSettings]) -> None:
        self.pacer = pacer
        self._queue_bits = bits = pacer.settings.flow_bits
        self.enable = In(1)
        self.tags = In(TAG_BITS + 1)
        """How many the engine can tell apart."""
        self.doorbell = In(struct(queue=bits, valid=1))
        self.m_request = Out(stream.Signature(struct(queue=bits, tag=TAG_BITS)))
        self.status = In(struct(length=LENGTH_BITS, tag=TAG_BITS, valid=1))
        """One for each request, in any order. Length 0 says that the queue was empty."""
        self.s_axil: AxiLite = In(axil_signature(max(bits + 2, ADDRESS_BITS) + 1))
        """A word for each queue, and in the upper half the pacer's page."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, bits = Module(), self._queue_bits
        pacer = self.pacer.instantiate(m, "pacer")
        m.d.sync += pacer.now.eq(pacer.now + 1)
        words: Any = axil_signature(bits + 2).create(path=("queue_bus",))
        split_bus(m, self.s_axil, [words, pacer.s_axil], lambda at: [~at[-1], at[-1]])

        m.submodules.doorbells = doorbells = Fifo(bits, 32)
        m.submodules.statuses = statuses = Fifo(self.status.shape(), 1 << TAG_BITS)
        m.submodules.free_tags = free_tags = Fifo(TAG_BITS, 1 << TAG_BITS)
        m.submodules.requests = requests = Fifo(self.m_request.payload.shape(), 8)
        m.submodules.offers = offers = Fifo(pacer.s_descriptor.payload.shape(), 8)
        turn = struct(queue=bits, guess=GUESS_BITS, tag=TAG_BITS, length=LENGTH_BITS)
        departures, answers = (stream.Signature(turn).create(path=(n,)) for n in ("turn", "answer"))
        m.submodules.asked = asked = memory.Memory(
            shape=bits + GUESS_BITS, depth=1 << TAG_BITS, init=[]
        )
        record, recall, status = (
            asked.write_port(),
            asked.read_port(domain="comb"),
            statuses.o.payload,
        )
        leaving = pacer.m_departure.payload
        wiring.connect(m, requests.o, wiring.flipped(self.m_request))
        wiring.connect(m, offers.o, pacer.s_descriptor)
        m.d.comb += [
            doorbells.i.valid.eq(self.doorbell.valid),
            doorbells.i.payload.eq(self.doorbell.queue),
            statuses.i.valid.eq(self.status.valid),
            statuses.i.payload.eq(self.status),
            recall.addr.eq(status.tag),
            answers.valid.eq(statuses.o.valid),
            answers.payload.eq(Cat(recall.data, status.tag, status.length)),
            statuses.o.ready.eq(answers.ready),
            departures.valid.eq(pacer.m_departure.valid),
            departures.payload.eq(Cat(leaving.flow, leaving.tag, free_tags.o.payload)),
            pacer.m_departure.ready.eq(departures.ready),
            free_tags.o.ready.eq(fired(departures)),
        ]
        commands, default_is_paced = self._watch_commands(m, pacer.s_axil)
        accesses = self._take_accesses(m, words)
        may_ask = self.enable & free_tags.o.valid & (requests.level < 2)
        self._meter_port(m, pacer, is_full=departures.valid & self.enable & ~may_ask)
        table = EventTable(
            m,
            _QUEUE,
            1 << bits,
            visits_allowed=offers.level < offers.depth - EventTable.LATENCY - 1,
            command=Source(commands, commands.payload.queue),
            doorbell=Source(doorbells.o, doorbells.o.payload),
            access=Source(accesses, accesses.payload.queue),
            status=Source(answers, recall.data[:bits]),
            refusal=Source(pacer.m_refused, pacer.m_refused.payload.flow),
            departure=Source(departures, leaving.flow, may_ask),
        )
        started = table.given["departure"]
        m.d.comb += [record.en.eq(requests.i.valid), record.addr.eq(started.tag)]
        m.d.comb += record.data.eq(Cat(started.queue, started.guess))
        self._answer_accesses(m, table, words)
        self._follow_engine(m, table, requests.i, free_tags.i)
        self._feed_pacer(m, table, offers.i, default_is_paced)
        return m

    def _meter_port(self, m: Module, pacer: Any, is_full: Any) -> None:
        m.submodules.meter = meter = PortMeter(self.pacer.settings.clock, TAG_BITS)
        m.d.sync += [
            meter.request.eq(Cat(self.m_request.payload.tag, fired(self.m_request))),
            meter.status.eq(self.status),
            meter.is_full.eq(is_full),
        ]
        m.d.comb += [
            pacer.port_cost.eq(meter.line_cost),
            pacer.longest_bytes.eq(meter.longest_bytes),
        ]

    def _watch_commands(self, m: Module, bus: Any) -> tuple[Any, Any]:
        """Gives each change of a queue's pace, and whether the default is a limit."""
        registers, bits = pacer_registers(self.pacer.settings), self._queue_bits
        command = registers["command"]
        value = copy_of(m, bus, command.offset, "command_value")
        flow, op = (
            bus.wdata[field.lsb - WORD_BITS :][: field.width]
            for field in map(command.field, ("flow", "op"))
        )
        commands: Any = stream.Signature(struct(queue=bits, pace=2)).create(path=("command",))
        with m.If(commands.ready):
            m.d.sync += commands.valid.eq(0)
        sets_pace = op.matches(PaceOp.RATE, PaceOp.GAP, PaceOp.DEFAULT) & ~flow[bits:].any()
        with m.If(is_written(bus, command.offset + WORD_BYTES) & sets_pace):
            own = Mux(value.any(), _Pace.PACED, _Pace.UNPACED)
            m.d.sync += [commands.valid.eq(1), commands.payload.queue.eq(flow)]
            m.d.sync += commands.payload.pace.eq(Mux(op == PaceOp.DEFAULT, _Pace.DEFAULT, own))
        default = copy_of(m, bus, registers["default_cost"].offset, "default_cost")
        return commands, registered(m, default.any(), "default_is_paced")

    def _take_accesses(self, m: Module, bus: Any) -> Any:
        layout = struct(queue=self._queue_bits, is_write=1, sets=1, enabled=1)
        accesses: Any = stream.Signature(layout).create(path=("access",))
        is_serving, is_write = Signal(), named(m, bus.awvalid & bus.wvalid, "is_write")
        m.d.comb += [
            accesses.valid.eq(~is_serving & (is_write | bus.arvalid)),
            accesses.payload.queue.eq(Mux(is_write, bus.awaddr, bus.araddr)[2:]),
            accesses.payload.is_write.eq(is_write),
            accesses.payload.sets.eq(is_write & bus.wstrb[0]),
            accesses.payload.enabled.eq(bus.wdata[0]),
            Cat(bus.awready, bus.wready).eq((fired(accesses) & is_write).replicate(2)),
            bus.arready.eq(fired(accesses) & ~is_write),
        ]
        with m.If(fired(accesses)):
            m.d.sync += is_serving.eq(1)
        with m.If(bus.bvalid & bus.bready | bus.rvalid & bus.rready):
            m.d.sync += [is_serving.eq(0), bus.bvalid.eq(0), bus.rvalid.eq(0)]
        return accesses

    def _answer_accesses(self, m: Module, table: EventTable, bus: Any) -> None:
        """A queue's word is as in Corundum's own scheduler: enabled, active and scheduled."""
        old, access = table.old, table.given["access"]
        with m.If(table.does["access"]):
            m.d.sync += [bus.bvalid.eq(access.is_write), bus.rvalid.eq(~access.is_write)]
            m.d.sync += bus.rdata.eq(
                old.enabled | (old.rung | old.active) << 16 | old.in_pacer.any() << 24
            )
            with m.If(access.sets):
                table.set(enabled=access.enabled)
                m.d.comb += table.revisit.eq(1)

    def _follow_engine(self, m: Module, table: EventTable, requests: Any, freed: Any) -> None:
        old, does, status = table.old, table.does, table.given["status"]
        turn = table.given["departure"]
        with m.If(does["doorbell"]):
            table.set(rung=1)
        with m.If(does["departure"]):
            table.set(in_pacer=old.in_pacer - 1, crowded=0)
            with m.If(old.enabled & (old.rung | old.active)):
                table.set(rung=0, active=1, in_engine=old.in_engine + 1)
                m.d.comb += requests.valid.eq(1)
            with m.Else():
                table.set(owed=old.owed - (turn.guess << _GUESS_SHIFT))
                m.d.comb += [freed.valid.eq(1), freed.payload.eq(turn.tag)]
        m.d.comb += requests.payload.eq(Cat(turn.queue, turn.tag))
        # An empty answer may be older than a request that finds a frame, so that one revives it.
        with m.If(does["status"]):
            table.set(in_engine=old.in_engine - 1, active=status.length.any())
            beyond_least = Mux(status.length < MIN_FRAME_BYTES, 0, status.length - MIN_FRAME_BYTES)
            table.set(owed=old.owed + beyond_least - (status.guess << _GUESS_SHIFT))
            m.d.comb += [freed.valid.eq(1), freed.payload.eq(status.tag)]
            with m.If(status.length.any()):
                sample = Mux(beyond_least[_MEAN_BITS:].any(), -1, beyond_least)[:_MEAN_BITS]
                step = error = named(m, sample - old.mean, "mean_error")
                for frames, shift in _MEAN_SHIFTS.items():
                    step = Mux(old.frames >= frames, error >> shift, step)
                table.set(mean=old.mean + step, frames=old.frames + ~old.frames.all())
                # The last few may be committed already, and wait at the pacer's port.
                is_dry = old.in_pacer <= old.in_engine[2:]
                with m.If(is_dry & ~old.window[-1]):
                    table.set(window=old.window + old.in_engine[1:-1] + 1)
                # A fast queue piles up behind each long frame of another, and needs them all after.
                is_slow = old.in_engine == 1
                with m.If(is_slow & (old.in_pacer >= _PILED_UP) & old.window.any()):
                    table.set(window=old.window - 1)
        with m.If(does["doorbell"] | does["departure"] | does["status"]):
            m.d.comb += table.revisit.eq(1)

        issued = Signal(TAG_BITS + 1)
        with m.If((issued < self.tags) & ~does["status"] & ~does["departure"]):
            m.d.comb += [freed.valid.eq(1), freed.payload.eq(issued)]
            m.d.sync += issued.eq(issued + 1)

    def _feed_pacer(self, m: Module, table: EventTable, offers: Any, default_is_paced: Any) -> None:
        old, does = table.old, table.does
        with m.If(does["command"]):
            table.set(pace=table.given["command"].pace, window=0)
            m.d.comb += table.revisit.eq(1)
        with m.If(does["refusal"]):
            refused = table.given["refusal"]
            unpaid = refused.length - MIN_FRAME_BYTES - (refused.tag << _GUESS_SHIFT)
            table.set(in_pacer=old.in_pacer - 1, crowded=1, owed=old.owed + unpaid)
            m.d.comb += table.revisit.eq(old.in_pacer == 1)

        is_paced = Mux(old.pace == _Pace.DEFAULT, default_is_paced, old.pace == _Pace.PACED)
        has_frames = named(m, old.enabled & (old.rung | old.active), "has_frames")
        # A queue's first frame goes alone, as there is nothing to guess from.
        fits = ~is_paced & old.frames.any() | (old.in_pacer + old.in_engine <= old.window)
        has_room = Mux(old.crowded, old.in_pacer == 0, old.in_pacer < IN_PACER)
        guess = Mux(has_frames, old.mean[_GUESS_SHIFT:], 0)
        due = named(m, old.owed + (guess << _GUESS_SHIFT), "due")
        paid = Mux(due < 0, 0, Mux(due[_CHARGE_BITS:].any(), 1 << _CHARGE_BITS, due[:_CHARGE_BITS]))
        paid = named(m, paid, "paid")
        m.d.comb += offers.payload.flow.eq(table.row)
        m.d.comb += [offers.payload.length.eq(MIN_FRAME_BYTES + paid), offers.payload.tag.eq(guess)]
        with m.If(does["visit"] & (has_frames | (old.owed > 0)) & fits & has_room):
            table.set(in_pacer=old.in_pacer + 1, owed=due - paid)
            m.d.comb += [offers.valid.eq(1), table.revisit.eq(1)]
