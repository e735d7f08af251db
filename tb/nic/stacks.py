"""INT stacks of every shape that a sink hands on."""

from lightpace.defs.int import wire
from lightpace.defs.nic.parts import INSTRUCTIONS
from lightpace.sim.models.int.stack import Header


def random_stack(rng, next_protocol=0, saved=0, discard_chance=0.0):
    """Shim, header and records. Some headers make no sense, and some stacks end inside a record."""
    instructions = rng.choice([INSTRUCTIONS, rng.getrandbits(16) | 0x1100, rng.getrandbits(16)])
    asked = wire.record_words(instructions)
    hop_words = rng.choice([asked, asked, asked, rng.randint(asked, 31), rng.randrange(32)])
    whole = hop_words * rng.choice([0, 1, 2, 2, 3, 6, 60])
    words = min(whole + rng.choice([0, 0, rng.randrange(8)]), wire.MAX_SHIM_LENGTH - 3)
    kind = wire.TYPE_MX if rng.random() < 0.05 else wire.TYPE_MD
    flags = wire.FLAG_DISCARD * (rng.random() < discard_chance) | rng.getrandbits(3)
    header = Header(
        kind, next_protocol, 3 + words, saved, wire.VERSION, flags, hop_words, 3, instructions
    )
    bits = rng.choice([16, 17, 17, 18, 32])
    values = (2**32 - 1 if rng.random() < 0.1 else rng.getrandbits(bits) for _ in range(words))
    return header.pack() + b"".join(value.to_bytes(4) for value in values)


def sound_stack(rng, **options):
    """One that the sink takes for INT."""
    while True:
        stack = random_stack(rng, **options)
        header = Header.unpack(stack)
        words, size = header.length - wire.HEADER_WORDS, wire.record_words(header.instructions)
        if header.kind == wire.TYPE_MX and not words:
            return stack
        if header.kind == wire.TYPE_MD and header.hop_words == size > 0 and not words % size:
            return stack
