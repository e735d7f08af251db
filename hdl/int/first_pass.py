"""The sink's first pass over a frame: is the whole stack there, and what does it sum to?"""

from amaranth import Cat, Const, Mux, Signal

from ..lib.lanes import swap_bytes
from ..lib.timeline import Stage
from .checksum import finish, fold, total
from .lanes import Bus, byte_offset, fit, lanes_before

_TERMS_PER_STAGE = 4
_SUM_BITS = 26


def first_pass_cycles(bus: Bus) -> int:
    """From the stage that ``first_pass`` is given to the one that it returns."""
    adder_levels = bus.words.bit_length() // 2
    return 4 + adder_levels


def first_pass(s: Stage, bus: Bus) -> Stage:
    """``s`` has the plan. Returns the stage in which ``concludes`` is high, once for each frame.

    That stage has ``strips``, the new L4 ``checksum``, and ``reported``: the bytes of the frame
    that a report holds.
    """
    m, plan, halves = s.m, s.plan, 2 * bus.words
    start, stop = plan.sum_start, plan.sum_stop
    s.keep(
        removed=lanes_before(m, stop, s.index, halves) & ~lanes_before(m, start, s.index, halves),
        is_enough=s.last | (s.index == plan.last_reported[bus.word_bits :]),
        received=Cat(Const(0, bus.byte_bits), s.index) + s.count,
    )
    s += 1
    is_open = Signal(init=1)
    with m.If(s.valid):
        m.d.sync += is_open.eq(s.last | is_open & ~s.is_enough)
    wanted = Cat(Const(0, 2), s.plan.last_reported + 1)
    s.keep(
        decides=is_open & s.is_enough,
        strips=s.plan.is_int & (s.received >= byte_offset(s.plan.stop)),
        wanted=wanted,
        is_short=s.received < wanted,
        seed=s.plan.seed,
        is_udp=s.plan.is_udp,
    )
    (s + 1).keep(reported=fit(Mux((s + 1).is_short, (s + 1).received, (s + 1).wanted), 11))

    terms = [
        Mux(s.removed[half], ~swap_bytes(s.data[16 * half : 16 * half + 16]), 0)
        for half in range(halves)
    ]
    while len(terms) > 2:
        groups = range(0, len(terms), _TERMS_PER_STAGE)
        terms = [s.delay(total(terms[at : at + _TERMS_PER_STAGE]), "part") for at in groups]
        s += 1
    running = Signal(_SUM_BITS, reset_less=True)
    with m.If(s.valid):
        m.d.sync += running.eq(total([Mux(s.first, s.seed, running), *terms]))
    s += 1
    s.keep(folded=fold(running))
    s += 1
    s.keep(checksum=finish(s.folded, s.is_udp))
    s += 1
    s.has(concludes=s.valid & s.decides)
    return s
