"""The rules of streams and of AXI-Lite, around any exported Verilog.

The harness keeps the rules on every input by construction, so it needs no assumption.
"""

from amaranth import Cat, ClockSignal, Instance, Mux, Signal

from lightpace.hdl.export.verilog import Design
from tb.lib.channels import Channel, handshakes_of
from tb.lib.proofs.checker import Harness

_AXI_CHANNELS = ("aw", "ar", "w", "b", "r")
_READ_PATIENCE_CYCLES = 7


class Surroundings(Harness):
    """Exported Verilog, reset in the first cycle. Drive ``pin[name]`` for each of its inputs."""

    def __init__(self, design: Design):
        super().__init__(design.verilog)
        self.pin = {port.name: Signal(port.width, name=port.name) for port in design.ports}
        self.is_first, self.reset = Signal(init=1), Signal()
        self.m.d.sync += self.is_first.eq(0)
        pins = [("i" if p.is_input else "o", p.name, self.pin[p.name]) for p in design.ports]
        clock = [("i", "clk", ClockSignal()), ("i", "rst", self.reset)]
        self.m.submodules.core = Instance(design.top, *clock, *pins)

    def past(self, value):
        register = Signal.like(value, name="past", init=0)
        self.m.d.sync += register.eq(value)
        return register

    def fired(self, channel: Channel):
        return self.pin[channel.valid] & self.pin[channel.ready]

    def payload(self, channel: Channel):
        return Cat(self.pin[name] for name in channel.fields)

    def was_stalled(self, channel: Channel):
        return self.past(self.pin[channel.valid] & ~self.pin[channel.ready] & ~self.reset)


class BusRules(Surroundings):
    """Against any partner that keeps the rules, and a reset at any time."""

    def __init__(self, design: Design, uncovered=()):
        """The channels in ``uncovered`` have their covers reached elsewhere."""
        super().__init__(design)
        self._uncovered = uncovered
        # Any cycle may reset, but so seldom that a random search for a cover gets somewhere.
        self.m.d.comb += self.reset.eq(self.is_first | self.free(12).all())
        self.channels = {channel.name: channel for channel in handshakes_of(design)}
        undriven = {port.name for port in design.ports if port.is_input}
        for channel in self.channels.values():
            if channel.valid in undriven:
                self._offer(channel)
                undriven -= {channel.valid, *channel.fields}
            else:
                self._watch(channel)
        for name in sorted(undriven):
            self.m.d.comb += self.pin[name].eq(self.free(len(self.pin[name]), name))
        if "s_axil_r" in self.channels:
            self._watch_registers()

    def _offer(self, channel):
        offer = Cat(self.pin[channel.valid], self.payload(channel))
        fresh = self.free(len(offer), channel.name)
        self.m.d.comb += offer.eq(Mux(self.was_stalled(channel), self.past(offer), fresh))

    def _watch(self, channel):
        valid, payload = self.pin[channel.valid], self.payload(channel)
        was_stalled, is_kept = self.was_stalled(channel), ~(payload ^ self.past(payload))
        self.claim(f"{channel.name} keeps a stalled offer", Cat(valid, is_kept), was_stalled)
        self.claim(f"{channel.name} offers nothing after reset", ~valid, self.past(self.reset))
        if channel.name not in self._uncovered:
            self.cover(f"{channel.name} stalls, then transfers", was_stalled & self.fired(channel))

    def _watch_registers(self):
        m, pin = self.m, self.pin
        fired = {name: self.fired(self.channels[f"s_axil_{name}"]) for name in _AXI_CHANNELS}
        self.owed = owed = {}
        for request, answer in (("aw", "b"), ("w", "b"), ("ar", "r")):
            owed[request] = count = Signal(2, name=f"{request}_owed")
            m.d.sync += count.eq(Mux(self.reset, 0, count + fired[request] - fired[answer]))
            is_sound = (count != 3) & (count.any() | ~pin[f"s_axil_{answer}valid"])
            self.claim(f"s_axil_{answer} answers each {request} once at most", is_sound)
        is_okay = [~pin[f"s_axil_{c}valid"] | (pin[f"s_axil_{c}resp"] == 0) for c in "br"]
        self.claim("s_axil answers OKAY", Cat(is_okay).all())
        waited = Signal(range(_READ_PATIENCE_CYCLES + 1))
        is_waiting = owed["ar"].any() & ~pin["s_axil_rvalid"] & ~self.reset
        m.d.sync += waited.eq(Mux(is_waiting, waited + 1, 0))
        self.claim("s_axil answers a read promptly", waited != _READ_PATIENCE_CYCLES)
