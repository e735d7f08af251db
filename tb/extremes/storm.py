"""Seeded random activity on every input of any core, known only by its ports and registers."""

import random
from collections import deque

from lightpace.defs.int.settings import IntSettings
from lightpace.defs.registers import WORD_BYTES, Access
from lightpace.sim.rigs.int.traffic import random_frame
from tb.lib.channels import channels_of

_TABLE_SIZES = ("flows", "connections", "slots")
# These expose RAM that the host must fill first, and junk if it has not.
_UNFILLED = ("table_commit", "memory_data")
_BUS_PATIENCE_CYCLES = 1 << 20
_LANE_MASKS = {"tdata": "tkeep", "wdata": "wstrb"}


class Storm:
    """Keeps the handshake rules and sends whole frames; all else is left to chance.

    ``seen`` gets each transfer out of the core, and each change of a lone output bit.
    """

    def __init__(self, sim, settings, registers, seed):
        self.sim, self.rng, self.seen = sim, random.Random(seed), []
        ports = sim.design.ports
        channels = list(channels_of(sim.design))
        self._inputs = {channel: deque() for channel in channels if channel.is_input}
        self._outputs = [channel for channel in channels if not channel.is_input]
        taken = {name for c in channels for name in (c.valid, c.ready, *c.fields)} | {"now"}
        loose = [port for port in ports if port.name not in taken]
        self._levels = [port for port in loose if port.is_input]
        self._bits = {port.name: None for port in loose if not port.is_input and port.width == 1}
        self._registers = [
            r
            for r in registers
            if r.access is not Access.COUNTER and not r.name.endswith(_UNFILLED)
        ]
        self._clearing_cycles = max(getattr(settings, key, 0) for key in _TABLE_SIZES)
        self._offered, self._is_ending = set(), False

    def run(self, cycles):
        """From reset. ``now`` wraps half way through."""
        sim = self.sim
        self.calm()
        if "now" in sim.widths:
            sim["now"] = (-self._clearing_cycles - cycles // 2) % (1 << sim.widths["now"])
        sim.reset()
        sim.run(self._clearing_cycles)
        for cycle in range(cycles):
            self._drive()
            sim.run()
            self._watch(cycle)
        return self

    def finish_accesses(self):
        """A withdrawn request would leave an address decoder waiting for it."""
        self._is_ending = True
        bus = [channel for channel in self._inputs if channel.stem.startswith("s_axil")]
        for _ in range(_BUS_PATIENCE_CYCLES):
            if not any(self._inputs[channel] or channel in self._offered for channel in bus):
                return
            self._drive()
            self.sim.run()
            self._watch(None)
        raise AssertionError("the register bus is stuck")

    def calm(self):
        for port in self.sim.design.ports:
            if port.is_input:
                self.sim[port.name] = 0

    def _value(self, width):
        """Small values as often as any, so that flows recur and lengths are short."""
        return self.rng.getrandbits(min(width, self.rng.choice([1, 2, 8, width])))

    def _drive(self):
        sim, rng = self.sim, self.rng
        for channel, queue in self._inputs.items():
            if channel in self._offered:
                continue
            if not (queue or self._is_ending) and rng.random() < 0.2:
                self._refill(channel)
            is_offered = bool(queue) and rng.random() < 0.8
            sim[channel.valid] = is_offered
            if is_offered:
                self._offered.add(channel)
                given = queue.popleft()
                for name, width in channel.fields.items():
                    field = name.removeprefix(channel.stem)
                    sim[name] = given[field] if field in given else self._value(width)
        for channel in self._outputs:
            if channel.has_ready:
                sim[channel.ready] = rng.random() < 0.7
        for port in self._levels:
            sim[port.name] = self._value(port.width)

    def _refill(self, channel):
        queues = {each.stem: queue for each, queue in self._inputs.items()}
        register = self.rng.choice(self._registers)
        addresses = range(register.offset, register.end, WORD_BYTES)
        if channel.stem == "s_axil_ar":
            queues["s_axil_ar"].extend({"addr": address} for address in addresses)
        elif channel.stem == "s_axil_aw":
            queues["s_axil_aw"].extend({"addr": address} for address in addresses)
            queues["s_axil_w"].extend({"strb": 0xF} for _ in addresses)
        elif lanes := channel.fields.get(f"{channel.stem}keep"):
            frame = random_frame(self.rng, IntSettings(), 0.5)[:300] or b"\0"
            for start in range(0, len(frame), lanes):
                part = frame[start : start + lanes]
                beat = {"data": int.from_bytes(part, "little"), "keep": (1 << len(part)) - 1}
                queues[channel.stem].append(beat | {"last": start + lanes >= len(frame)})
        elif channel.stem != "s_axil_w":
            queues[channel.stem].append({})

    def _watch(self, cycle):
        sim = self.sim
        self._offered = {c for c in self._offered if c.has_ready and not sim[c.ready]}
        for channel in self._outputs:
            if sim[channel.valid] and (not channel.has_ready or sim[channel.ready]):
                self.seen.append((cycle, channel.stem, self._payload(channel)))
        for name, level in self._bits.items():
            if sim[name] != level:
                self._bits[name] = sim[name]
                self.seen.append((cycle, name, sim[name]))

    def _payload(self, channel):
        """Dead lanes may hold anything."""
        values = {name: self.sim[name] for name in channel.fields}
        for data, mask in _LANE_MASKS.items():
            for name in [name for name in values if name.endswith(data)]:
                if (lanes := values.get(name.removesuffix(data) + mask)) is not None:
                    live = (0xFF << 8 * n for n in range(lanes.bit_length()) if lanes >> n & 1)
                    values[name] &= sum(live)
        return values
