"""The voltage and slew limits. Nothing but a shift register lies between them and the pins."""

from typing import Any, ClassVar

from amaranth import Module, Mux, Signal, signed

from ...defs.ocs.chips import DAC_CHANNELS
from ...defs.ocs.formats import DRIVE_BITS, Power
from ...defs.ocs.settings import OcsSettings
from ..lib.logic import delayed, named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from .supply import TICK_COUNT_BITS


class Guard(Component):
    """Gives each electrode that is fetched its next code, whatever ``drive`` asks for.

    ``drive`` is that of the electrode's axis, a cycle after ``fetch``. Electrodes past the last
    port get 0. Latency: ``LATENCY`` cycles to ``code``. Throughput: one a cycle, but an electrode
    must not be fetched again before its code is out.
    """

    LATENCY: ClassVar[int] = 3

    def __init__(self, settings: OcsSettings) -> None:
        self.settings = settings
        channels = DAC_CHANNELS * settings.dac_lanes
        self.sent: Any = Ram(settings.chip.code_bits, channels)
        self.start = In(1)
        """Opens a tick. It, ``power``, ``waking`` and ``count`` are the supply's."""
        self.power = In(range(len(Power)))
        self.waking = In(1)
        self.count = In(TICK_COUNT_BITS)
        self.fetch = In(1)
        self.electrode = In(range(channels))
        """The one that ``fetch`` asks for."""
        self.drive = In(signed(DRIVE_BITS))
        self.valid = Out(1)
        """Marks ``code``, which may be ``clamped`` to the range or ``slew_limited``."""
        self.code = Out(settings.chip.code_bits)
        self.clamped = Out(1)
        self.slew_limited = Out(1)
        self.at_rest = Out(1)
        """Since ``start``, every electrode has reached its aim."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings, power = self.settings, self.power
        m.submodules.sent = sent = self.sent
        m.d.comb += sent.read_address.eq(self.electrode)

        # What is wanted. The bit-reversed tick count spreads the drive's spare bits over time.
        fetched = registered(m, self.fetch, "fetched")
        electrode = registered(m, self.electrode, "fetched_electrode", reset=False)
        live = named(m, (electrode < settings.electrodes) & (power >= Power.RAMP), "live")
        spare_bits = DRIVE_BITS - settings.chip.code_bits
        drive = Mux((power == Power.RUN) & ~self.waking, self.drive, 0)
        swing = named(m, (drive + self.count[:spare_bits][::-1]).shift_right(spare_bits), "swing")
        biased = settings.bias_code + Mux(electrode[0], -swing, swing)
        wanted = registered(m, Mux(live & (power != Power.SHUTDOWN), biased, 0), "wanted")
        last = registered(m, Mux(live, sent.read_data, 0), "last", reset=False)

        # The voltage range, and how far the electrode may go from where it is.
        step = Mux(power == Power.SHUTDOWN, settings.shutdown_codes, settings.slew_codes)
        too_low, too_high = wanted < 0, wanted > settings.limit_code
        in_range = Signal.like(self.code, name="in_range")
        m.d.sync += in_range.eq(Mux(too_low, 0, Mux(too_high, settings.limit_code, wanted)))
        outside = registered(m, too_low | too_high, "outside", reset=False)
        lowest = registered(m, last - step, "lowest", reset=False)
        highest = registered(m, last + step, "highest", reset=False)

        falls, rises = named(m, in_range < lowest, "falls"), named(m, in_range > highest, "rises")
        m.d.comb += [
            self.valid.eq(delayed(m, fetched, self.LATENCY - 1, "valid")),
            self.code.eq(Mux(falls, lowest, Mux(rises, highest, in_range))),
            self.clamped.eq(self.valid & outside),
            self.slew_limited.eq(self.valid & (falls | rises) & (power == Power.RUN)),
            sent.write_enable.eq(self.valid),
            sent.write_address.eq(delayed(m, electrode, self.LATENCY - 1, "address", reset=False)),
            sent.write_data.eq(self.code),
        ]
        with m.If(self.start):
            m.d.sync += self.at_rest.eq(1)
        with m.If(self.valid & (falls | rises)):
            m.d.sync += self.at_rest.eq(0)
        return m
