"""The voltage and slew limits, stated on the DAC pins and proved for all time.

The harness wires a DAC chip's receiver to the output stage's pins, for one electrode that the
solver picks. The drives that the servo asks for, the enable bit and reset are free in every cycle.
``_promises`` is what is proved. ``_invariants`` only carries the induction, and is proved too.
"""

from amaranth import Cat, Const, Module, Mux, ResetSignal, Signal, signed
from amaranth.hdl import Assert, Assume
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from lightpace.defs.ocs.chips import DAC_CHANNELS, DACS
from lightpace.defs.ocs.formats import DRIVE_BITS, Power
from lightpace.defs.ocs.settings import OcsSettings
from lightpace.hdl.lib.logic import named, registered
from lightpace.hdl.lib.ram import Ram
from lightpace.hdl.ocs.guard import Guard
from lightpace.hdl.ocs.output import OutputStage
from tb.lib.proofs.checker import Harness

INDUCTION_DEPTH = Guard.LATENCY + 1
# High voltage comes on after 5 ticks of 800 cycles, and both limits are met within 5 more.
QUICK = {
    "ports": 2,
    "clock": 16e6,
    "slew_limit": 45,
    "supply_settle": 50e-6,
    "dac_reset_wait": 50e-6,
}
COVER_CYCLES = 30_000


def implies(condition, consequence):
    return ~condition.bool() | consequence


class WatchedRam(Ram):
    """A RAM that remembers one word. Other words, and a collision, read as anything at all."""

    def __init__(self, shape, depth, address, junk):
        super().__init__(shape, depth)
        self.address, self.junk = address, junk
        self.word = Signal(shape, reset_less=True)

    def elaborate(self, platform):
        m = Module()
        written = self.write_enable & (self.write_address == self.address)
        with m.If(written):
            m.d.sync += self.word.eq(self.write_data)
        with m.Elif(ResetSignal()):
            m.d.sync += self.word.eq(self.junk)
        known = (self.read_address == self.address) & ~written
        m.d.sync += self.read_data.eq(Mux(known, self.word, self.junk))
        return m


class LimitsProof(wiring.Component):
    """``claimed`` are the settings whose limits are asserted; by default the design's own."""

    def __init__(self, settings, claimed=None):
        self.settings, self.claimed = settings, claimed or settings
        bits = settings.chip.code_bits
        self.stage = OutputStage(settings)
        self.electrode = Signal(range(DAC_CHANNELS * settings.dac_lanes))
        self.held = Signal(bits)  # what the chip drives the electrode with
        self.channel, self.lane = self.electrode[:5], self.electrode[5:]
        inputs = {"enable": 1, "drive": signed(DRIVE_BITS), "junk": bits}
        inputs["choice"] = self.electrode.shape()
        super().__init__({name: In(shape) for name, shape in inputs.items()})
        self.ram = WatchedRam(bits, self.stage.guard.sent.depth, self.electrode, self.junk)
        self.stage.guard.sent = self.ram

    def elaborate(self, platform):
        m = Module()
        m.submodules.stage = stage = self.stage
        m.d.comb += [stage.enable.eq(self.enable), stage.drive.eq(self.drive)]
        with m.If(stage.supply.power == Power.OFF):
            m.d.comb += Assume(self.choice < self.settings.electrodes)
            m.d.sync += self.electrode.eq(self.choice)
        self._receive(m)
        self._promises(m)
        self._invariants(m)
        return m

    def _receive(self, m):
        """A chip takes DIN as SCLK falls, and acts once it has a whole frame."""
        pins, chip = self.stage.dac, self.settings.chip
        self.sclk_was = Signal(init=1)
        self.shifted = Signal(chip.frame_bits)
        self.count = Signal(range(chip.frame_bits + 1))
        self.known = Signal()  # `held` has been written since the chip's reset
        self.written_this_tick = Signal()

        m.d.sync += self.sclk_was.eq(pins.sclk)
        with m.If(pins.sync_n):
            m.d.sync += self.count.eq(0)
        with m.Elif(self.sclk_was & ~pins.sclk):
            m.d.sync += self.shifted.eq(Cat(pins.din.bit_select(self.lane, 1), self.shifted))
            m.d.sync += self.count.eq(self.count + 1)
        self.code, header = self.shifted[: chip.code_bits], self.shifted[chip.code_bits :]
        whole = pins.sync_n & (self.count == chip.frame_bits)
        addressed = header == self.channel + chip.channel_zero_header
        self.latching = named(m, whole & addressed, "latching")
        with m.If(self.stage.supply.phase == 0):
            m.d.sync += self.written_this_tick.eq(0)
        with m.If(self.latching):
            m.d.sync += [self.held.eq(self.code), self.known.eq(1), self.written_this_tick.eq(1)]
        with m.If(~pins.reset_n):
            m.d.sync += self.known.eq(0)

    def _promises(self, m):
        stage, claimed = self.stage, self.claimed
        was_on = registered(m, stage.hv_enable, "was_on")
        with m.If(stage.hv_enable):
            m.d.comb += Assert(stage.dac.reset_n & self.known)
            m.d.comb += Assert(self.held <= claimed.limit_code)
            with m.If(self.latching):
                m.d.comb += Assert(abs(self.code - self.held) <= claimed.slew_codes)
                m.d.comb += Assert(~self.written_this_tick)
            with m.If(~was_on):
                m.d.comb += Assert(self.held == claimed.bias_code)
        with m.Elif(was_on & ~ResetSignal()):
            m.d.comb += Assert(self.held == 0)
        m.d.comb += Assert(implies(ResetSignal(), ~stage.hv_enable))

    def _invariants(self, m):
        settings, chip = self.settings, self.settings.chip
        supply, guard, lanes = self.stage.supply, self.stage.guard, self.stage.lanes
        power, phase, frame, beat = supply.power, supply.phase, lanes.frame, lanes.beat
        spi, length, half = lanes.clock, settings.dac_frame_cycles, settings.dac_half_cycles
        sending = power >= Power.CONFIGURE

        def holds(*facts):
            for fact in facts:
                m.d.comb += Assert(fact, src_loc_at=1)

        # Every counter is a function of the tick's phase.
        in_sweep = (phase >= 2) & (phase < 2 + (lanes.last_frame + 1) * length)
        holds(
            self.electrode < settings.electrodes,
            phase < settings.tick_cycles,
            power <= Power.SHUTDOWN,
            supply.high_voltage == (power >= Power.SETTLE),
            supply.dac_reset_n == (power != Power.OFF),
            supply.start == ((phase == 1) & (power != Power.OFF)),
            lanes.sweeping == (sending & in_sweep),
            beat < length,
            Mux(lanes.sweeping, phase == 2 + frame * length + beat, (frame == 0) & (beat == 0)),
        )
        has_word = named(m, (frame >= 1) & (frame <= settings.dac_frames), "has_word")
        shifting_beats = 2 * half * chip.frame_bits
        position = (2 * spi.bit + ~spi.sclk) * half + spi.divider
        holds(
            spi.select_n == ~(has_word & (beat < shifting_beats)),
            spi.divider < half,
            position == Mux(spi.select_n, 0, beat),
        )

        fetched_lane = named(m, beat - Guard.LATENCY, "fetched_lane")
        gathering = lanes.sweeping & (frame < settings.dac_frames)
        holds(
            guard.valid == gathering & (fetched_lane >= 0) & (fetched_lane < settings.dac_lanes),
            implies(guard.valid, self.ram.write_address == Cat(frame[:5], fetched_lane)),
        )

        # The electrode's code is made in one frame, and sent in the next.
        def reached(in_frame, at_beat):
            inside = (frame > in_frame) | (frame == in_frame) & (beat >= at_beat)
            return Mux(lanes.sweeping, inside, phase != 1)

        made = named(m, reached(self.channel, self.lane + Guard.LATENCY + 1), "made")
        sent = named(m, reached(self.channel + 1, shifting_beats + 1), "sent")
        word, step = self.ram.word, settings.slew_codes
        with m.If((power > Power.CONFIGURE) | sending & made):
            holds(word <= settings.limit_code)
        with m.If((power == Power.CONFIGURE) & made):
            holds(word == 0)
        with m.If(sending & made & guard.at_rest & (phase != 1)):
            holds(
                implies(power == Power.RAMP, word == settings.bias_code),
                implies(power == Power.SHUTDOWN, word == 0),
            )
        with m.If((power >= Power.SETTLE) | (power == Power.RAMP) & sent):
            holds(
                self.known,
                self.held <= settings.limit_code,
                Mux(made & ~sent, abs(word - self.held) <= step, word == self.held),
                self.written_this_tick == sent,
            )
        holds(implies((phase != 0) & ~(sending & sent), ~self.written_this_tick))

        # It slides along the gathering planes as the later lanes' codes come in.
        arrived = Mux(beat < settings.dac_lanes + 3, beat - 3, settings.dac_lanes)
        slot = named(m, (settings.dac_lanes - arrived + self.lane).as_unsigned()[:6], "slot")
        with m.If(lanes.sweeping & (frame == self.channel) & made):
            holds(Cat(plane.bit_select(slot, 1) for plane in lanes.gathered) == word)

        # What the chip has taken and what is still to go out make up the frame.
        taken = Signal(range(chip.frame_bits + 1))
        m.d.comb += taken.eq(spi.bit + (~spi.sclk & ~self.sclk_was))
        finishing = named(m, has_word & (beat == shifting_beats), "finishing")
        holds(self.count == Mux(spi.select_n, Mux(finishing, chip.frame_bits, 0), taken))
        channel = named(m, (frame - 1)[:5], "sent_channel")
        expected = named(m, Cat(word, lanes.header(channel)), "expected")
        header_mask = Const(-1 << chip.code_bits, chip.frame_bits)
        matters = named(
            m, Mux(channel == self.channel, Const(-1, chip.frame_bits), header_mask), "matters"
        )
        outgoing = named(m, Cat(p.bit_select(self.lane, 1) for p in lanes.outgoing), "outgoing")
        for bits in range(chip.frame_bits + 1):
            left = chip.frame_bits - bits
            with m.If((self.count == bits) & (finishing | ~spi.select_n)):
                holds((self.shifted[:bits] ^ expected[left:]) & matters[left:] == 0)
            with m.If((spi.bit == bits) & ~spi.select_n):
                holds((outgoing[bits:] ^ expected[:left]) & matters[:left] == 0)


class LimitsReached(Harness):
    """The proof's covers. They lie thousands of cycles deep, so the inputs are led there."""

    def __init__(self, dac):
        super().__init__()
        reset_wait = max(QUICK["dac_reset_wait"], DACS[dac].reset_seconds)
        settings = OcsSettings(**QUICK | {"dac": dac, "clock": 22e6, "dac_reset_wait": reset_wait})
        self.m.submodules.proof = proof = LimitsProof(settings)
        self.m.d.comb += [
            proof.enable.eq(1),
            proof.junk.eq(settings.bias_code),  # where all the other electrodes seem to be
            proof.drive.eq((1 << DRIVE_BITS - 1) - 1),
        ]
        is_on = proof.stage.hv_enable
        self.cover("high voltage at the bias", is_on & (proof.held == settings.bias_code))
        one_step_up = settings.bias_code + settings.slew_codes
        self.cover("a step of the slew limit", is_on & (proof.held == one_step_up))
        self.cover("the voltage limit", is_on & (proof.held == settings.limit_code))
