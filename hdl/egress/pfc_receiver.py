"""Reads a peer's PFC frames, times their pauses, and overrules a pause storm."""

from typing import Any, ClassVar

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import data, stream

from ...defs.egress import wire
from ...defs.ethernet import ETHERTYPE_AT
from ..lib.lanes import big_endian
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.registers import RegisterFile
from ..lib.streams import fired


class PfcReceiver(Component):
    """Takes the MAC control frames out of a stream, and obeys those that are PFC.

    Interface: other frames pass from ``i`` to ``o`` without a register; the bus has 128 bits or
    more. ``tuser[0]`` on a last beat marks a damaged frame. ``paused`` has a bit for each class in
    ``obey`` that must start no frame, and ``storms`` for each whose pauses are being ignored.
    ``received`` pulses for a PFC frame and ``ignored`` for any other control frame.
    Latency: ``LATENCY`` cycles from a frame's last beat to ``paused``.
    """

    LATENCY: ClassVar[int] = 4

    def __init__(self, layout: data.StructLayout) -> None:
        if layout["tdata"].width < 128:
            raise ValueError("the first beat must hold the EtherType: use 128 bits or more")
        self.i = In(stream.Signature(layout))
        self.o = Out(stream.Signature(layout))
        self.obey = In(wire.CLASSES)
        self.quanta_per_cycle = In(16)
        """How fast a pause runs out, in fixed point."""
        self.watchdog = In(24)
        """Ticks of unbroken pause that make a storm; 0 is never."""
        self.paused = Out(wire.CLASSES)
        self.storms = Out(wire.CLASSES)
        self.received = Out(1)
        self.ignored = Out(1)
        self.idle = Out(1)
        """No pause or storm is being timed."""
        super().__init__()

    def attached(self, registers: RegisterFile) -> list[Any]:
        """The statements that join it to registers named as the egress port's."""
        return [
            self.obey.eq(registers["pfc_obey"]),
            self.quanta_per_cycle.eq(registers["quanta_per_cycle"]),
            self.watchdog.eq(registers["watchdog"]),
            registers["paused"].eq(self.paused),
            registers["storms"].eq(self.storms),
            registers.flag("storms_seen", self.storms),
            registers.count("pauses_received", self.received),
        ]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        header, ended, is_whole = self._divert(m)
        is_pfc = (
            is_whole
            & (big_endian(header, 0, 6) == int.from_bytes(wire.PFC_DESTINATION))
            & (big_endian(header, wire.OPCODE_AT, 2) == wire.PFC_OPCODE)
        )
        m.d.sync += [self.received.eq(ended & is_pfc), self.ignored.eq(ended & ~is_pfc)]
        header = registered(m, header, "checked", reset=False)

        asked = Signal(wire.CLASSES)
        for number in range(wire.CLASSES):
            # Counting down through zero leaves the sign to say that the pause is over.
            left = Signal(16 + wire.QUANTA_FRACTION + 1, init=-1, name=f"pause_left{number}")
            quanta = big_endian(header, wire.TIMES_AT + 2 * number, 2)
            with m.If(self.received & big_endian(header, wire.ENABLE_AT)[number]):
                m.d.sync += left.eq(Cat(Const(0, wire.QUANTA_FRACTION), quanta, ~quanta.any()))
            with m.Elif(~left[-1]):
                m.d.sync += left.eq(left - self.quanta_per_cycle)
            m.d.comb += asked[number].eq(~left[-1] & self.obey[number])
        self._watch(m, asked)
        m.d.sync += self.paused.eq(asked & ~self.storms)
        m.d.comb += self.idle.eq(~Cat(asked, self.paused, self.storms, ended, self.received).any())
        return m

    def _divert(self, m: Module) -> tuple[Any, Any, Any]:
        """A control frame's first bytes, with whether it has just ended and was undamaged."""
        beat = self.i.payload
        lanes = len(beat.tkeep)
        last_index, last_lane = divmod(wire.PFC_BYTES - 1, lanes)
        position = Signal(last_index + 1, init=1)
        was_control, was_long = Signal(), Signal()
        opens_control = big_endian(beat.tdata, ETHERTYPE_AT, 2) == wire.CONTROL_TYPE
        opens_control &= position[0] & beat.tkeep[ETHERTYPE_AT + 1]
        is_control = named(m, was_control | opens_control, "is_control")
        is_long = named(m, was_long | position[-1] & beat.tkeep[last_lane], "is_long")
        m.d.comb += [self.o.payload.eq(beat), self.o.valid.eq(self.i.valid & ~is_control)]
        m.d.comb += self.i.ready.eq(self.o.ready)

        header = Signal(8 * wire.PFC_BYTES, reset_less=True)
        with m.If(fired(self.i)):
            m.d.sync += [position.eq(position << 1), was_control.eq(is_control)]
            m.d.sync += was_long.eq(is_long)
            with m.If(beat.tlast):
                m.d.sync += [position.eq(1), was_control.eq(0), was_long.eq(0)]
        for index in range(len(position)):
            with m.If(position[index]):
                m.d.sync += header[8 * lanes * index : 8 * lanes * (index + 1)].eq(beat.tdata)
        ended = registered(m, fired(self.i) & beat.tlast & is_control, "ended")
        return header, ended, registered(m, is_long & ~beat.tuser[:1].any(), "is_whole")

    def _watch(self, m: Module, asked: Signal) -> None:
        """A storm begins after ``watchdog`` ticks of pause, and ends after as many without."""
        prescaler = Signal(range(wire.WATCHDOG_TICK_CYCLES))
        m.d.sync += prescaler.eq(prescaler + 1)
        with m.If(self.idle):
            m.d.sync += prescaler.eq(0)
        is_on = registered(m, self.watchdog.any(), "watchdog_is_on")
        tick = registered(m, prescaler.all(), "tick")
        for number, storm in enumerate(self.storms):
            left = Signal(len(self.watchdog) + 1, name=f"patience{number}")
            with m.If((asked[number] == storm) | left[-1] | ~is_on):
                m.d.sync += left.eq(self.watchdog)
            with m.Elif(tick):
                m.d.sync += left.eq(left - 1)
            m.d.sync += storm.eq((storm ^ left[-1]) & is_on)
