"""Sends every electrode's code once a tick, on SPI lanes that share all pins but DIN."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal

from ...defs.ocs.chips import DAC_CHANNELS
from ...defs.ocs.settings import OcsSettings
from ..lib.ports import Component, In, Out
from .spi import SpiClock

CHANNEL_BITS = (DAC_CHANNELS - 1).bit_length()


class DacLanes(Component):
    """After ``start``, fetches one channel's code for each lane while it shifts out the one before.

    Each ``fetch`` must be answered, in order and within four cycles, by a ``code``. With
    ``configuring`` the frames are the chip's set-up words, if it has any.
    """

    def __init__(self, settings: OcsSettings) -> None:
        self.settings = settings
        chip, lanes = settings.chip, settings.dac_lanes
        self.last_frame = settings.dac_frames + settings.dac_load_frames
        self.sweeping = Signal()
        self.frame = Signal(range(max(self.last_frame + 1, DAC_CHANNELS)))
        self.beat = Signal(range(settings.dac_frame_cycles))
        self.clock = SpiClock(chip.frame_bits, settings.dac_half_cycles)
        # Stored as planes, one bit of every lane, so that a plane is what DIN carries at once.
        self.gathered = [
            Signal(lanes, name=f"gathered_{bit}", reset_less=True) for bit in range(chip.code_bits)
        ]
        self.outgoing = [Signal(lanes, name=f"outgoing_{bit}") for bit in range(chip.frame_bits)]
        self.start = In(1)
        self.configuring = In(1)
        self.fetch = Out(1)
        self.electrode = Out(range(DAC_CHANNELS * lanes))
        """The one that ``fetch`` asks for; ``valid`` marks its ``code``."""
        self.valid = In(1)
        self.code = In(chip.code_bits)
        self.sclk = Out(1)
        """SPI with ``sync_n``, and a bit of ``din`` for each lane."""
        self.sync_n = Out(1)
        self.din = Out(lanes)
        self.ldac_n = Out(1, init=1)
        """Low after a sweep, for a chip that loads its outputs together."""
        super().__init__()

    def header(self, channel: Any) -> Any:
        chip = self.settings.chip
        header = channel + chip.channel_zero_header
        if chip.setup_headers:
            setup = Array(Const(word, chip.header_bits) for word in chip.setup_headers)
            early = Mux(channel < len(setup), setup[channel], 0)
            header = Mux(self.configuring, early, header)
        return header[: chip.header_bits]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings, frame, beat = self.settings, self.frame, self.beat
        m.submodules.clock = clock = self.clock
        frame_ends = beat == settings.dac_frame_cycles - 1
        gathering = self.sweeping & (frame < settings.dac_frames)

        with m.If(self.start):
            m.d.sync += self.sweeping.eq(1)
        with m.If(self.sweeping):
            m.d.sync += beat.eq(beat + 1)
            with m.If(frame_ends):
                m.d.sync += [beat.eq(0), frame.eq(frame + 1)]
                with m.If(frame == self.last_frame):
                    m.d.sync += [frame.eq(0), self.sweeping.eq(0)]
        m.d.comb += [
            self.fetch.eq(gathering & (beat < settings.dac_lanes)),
            self.electrode.eq(Cat(frame[:CHANNEL_BITS], beat)),
            clock.start.eq(gathering & frame_ends),
        ]
        with m.If(self.valid):
            for bit, plane in enumerate(self.gathered):
                m.d.sync += plane.eq(Cat(plane[1:], self.code[bit]))

        header = Signal(settings.chip.header_bits)
        m.d.comb += header.eq(self.header(frame))
        planes = [*self.gathered, *(bit.replicate(settings.dac_lanes) for bit in header)]
        with m.If(clock.start):
            m.d.sync += [to.eq(plane) for to, plane in zip(self.outgoing, planes, strict=True)]
        with m.Elif(clock.rising):
            m.d.sync += [to.eq(p) for to, p in zip(self.outgoing[1:], self.outgoing, strict=False)]

        m.d.comb += [
            self.sclk.eq(clock.sclk ^ (settings.dac_sample_edge == "rising")),
            self.sync_n.eq(clock.select_n),
            self.din.eq(self.outgoing[-1]),
        ]
        if settings.dac_load_frames:
            m.d.sync += self.ldac_n.eq(frame != self.last_frame)
        return m
