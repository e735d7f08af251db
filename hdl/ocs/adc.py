"""Samples every output's tap once a tick, on AD7490s that share all pins but DOUT."""

from itertools import pairwise
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring

from ...defs.ocs.chips import ADC_ADDRESS_LSB, ADC_CHANNELS, ADC_CONVERT, ADC_FRAME_BITS, ADC_WAKE
from ...defs.ocs.formats import PORT_BITS, TAP_BITS, TAP_MAX
from ...defs.ocs.settings import OcsSettings
from ..lib.logic import named
from ..lib.ports import Component, In, Out
from .spi import SpiClock

_CHANNEL_BITS = (ADC_CHANNELS - 1).bit_length()


def adc_pins(settings: OcsSettings) -> wiring.Signature:
    shared = {name: wiring.Out(1) for name in ("sclk", "cs_n", "din")}
    return wiring.Signature({**shared, "dout": wiring.In(settings.adc_lanes)})


class AdcLanes(Component):
    """After ``start``, gives each ``output``'s ``sample`` once, with ``valid``.

    A sample with the wrong address echo, or at full scale as a DOUT stuck high would be, is a
    ``fault`` and reads as 0. While ``waking``, the frames are the chip's power-up words.
    """

    def __init__(self, settings: OcsSettings) -> None:
        self.settings = settings
        self.start = In(1)
        self.waking = In(1)
        self.pins = Out(adc_pins(settings))
        """SPI to the ADCs, with a DOUT for each lane."""
        self.valid = Out(1)
        self.output = Out(PORT_BITS)
        self.sample = Out(TAP_BITS)
        self.fault = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings, pins = self.settings, self.pins
        m.submodules.clock = clock = SpiClock(ADC_FRAME_BITS, settings.adc_half_cycles)
        sweeping, frame = Signal(), Signal(range(ADC_CHANNELS + 1))
        beat = Signal(range(settings.adc_frame_cycles))
        with m.If(self.start):
            m.d.sync += sweeping.eq(1)
        with m.If(sweeping):
            m.d.sync += beat.eq(beat + 1)
            with m.If(beat == settings.adc_frame_cycles - 1):
                m.d.sync += [beat.eq(0), frame.eq(frame + 1)]
                with m.If(frame == settings.adc_channels):
                    m.d.sync += [frame.eq(0), sweeping.eq(0)]

        control = Signal(ADC_FRAME_BITS)
        convert = ADC_CONVERT | frame[:_CHANNEL_BITS].shift_left(ADC_ADDRESS_LSB)
        # CS leads by a whole period, because the first bit follows it as slowly as any other.
        selected_n = Signal(init=1)
        m.d.comb += clock.start.eq(sweeping & (beat == settings.adc_half_cycles))
        with m.If(sweeping & (beat == 0)):
            m.d.sync += selected_n.eq(0)
        with m.If(clock.ending):
            m.d.sync += selected_n.eq(1)
        with m.If(clock.start):
            m.d.sync += control.eq(Mux(self.waking, ADC_WAKE, convert))
        with m.Elif(clock.rising):
            m.d.sync += control.eq(control.shift_left(1))
        m.d.comb += [pins.sclk.eq(clock.sclk), pins.cs_n.eq(selected_n), pins.din.eq(control[-1])]

        # A bit is taken at the edge that replaces it, which gives the chip a whole period.
        results = [
            Signal(ADC_FRAME_BITS, name=f"result_{lane}", reset_less=True)
            for lane in range(settings.adc_lanes)
        ]
        lane = Signal(range(settings.adc_lanes + 1))
        storing = sweeping & (beat != 0) & selected_n & (lane != settings.adc_lanes)
        with m.If(clock.falling):
            m.d.sync += [word.eq(Cat(pins.dout[k], word)) for k, word in enumerate(results)]
            m.d.sync += lane.eq(0)
        with m.Elif(storing):
            m.d.sync += [to.eq(word) for to, word in pairwise(results)]
            m.d.sync += lane.eq(lane + 1)

        # A frame carries the conversion that the frame before it asked for.
        channel = named(m, (frame - 1)[:_CHANNEL_BITS], "channel")
        code, echo = results[0][:TAP_BITS], results[0][TAP_BITS:]
        faulty = named(m, (echo != channel) | (code == TAP_MAX), "faulty")
        wanted = named(m, storing & (frame != 0) & (Cat(channel, lane) < settings.ports), "wanted")
        m.d.sync += [
            self.valid.eq(wanted),
            self.fault.eq(wanted & faulty),
            self.output.eq(Cat(channel, lane)),
            self.sample.eq(Mux(faulty, 0, code)),
        ]
        return m
