"""Every proof. Each exported core gets the bus rules without being listed."""

from collections.abc import Callable
from typing import NamedTuple

from amaranth.back import rtlil

from lightpace.defs.ocs.settings import OcsSettings
from lightpace.hdl.lib.streams import Fifo, SkidBuffer
from tb.egress import test_proofs as egress
from tb.hdl_lib.proof_blocks import AnswersWrites, Forwards, KeepsOrder
from tb.lib.proofs import symbiyosys
from tb.lib.proofs.bus_rules import BusRules
from tb.lib.proofs.checker import Method, check
from tb.lib.proofs.yosys import yosys_version
from tb.lib.results import remembered
from tb.ocs import proof_limits as limits
from tb.pacer import proof_commit as commit
from tb.pacer import proof_descriptors as pacer
from tb.signoff import coverage
from tb.signoff.plan import plan_for
from tb.transport import proof_completions as transport
from tb.verbs.proof_bus_rules import BesideItsTransport

LIBRARY = "lib"


class Result(NamedTuple):
    claims: int
    covers: int
    depth: int
    """0 is for all time."""
    problems: list[str]
    scenarios: int = 0
    """If not every input is free in every cycle."""


class Proof(NamedTuple):
    what: str
    run: Callable[[], Result]


def by_checker(build, **method):
    """For a ``Harness``."""

    def run():
        harness = build()
        found = check(type(harness).__name__, harness, Method(**method))
        verdicts = found["claims"] | found["covers"]
        problems = [f"'{name}' {problem}" for name, problem in verdicts.items() if problem]
        scenarios = harness.depth and 1 << sum(map(len, harness.choices))
        counts = len(found["claims"]), len(found["covers"])
        return Result(*counts, harness.depth, problems, scenarios)

    return run


def by_sby(build, *, induction=0, depth=0, cover=0, covered_by=None):
    """For a component with its own ``Assert``s and ``Cover``s, as ``symbiyosys`` takes."""

    def attempt(folder):
        try:
            (symbiyosys.prove if induction else symbiyosys.check)(
                build(), folder, depth=induction or depth
            )
            if cover:
                symbiyosys.cover(build(), folder, depth=cover)
        except symbiyosys.ProofError as error:
            return [str(error).replace(".part", "")]
        return []

    def run():
        netlist = rtlil.convert(build(), emit_src=False)
        ingredients = [netlist, induction, depth, cover, yosys_version()]
        problems = remembered("proof-sby", ingredients, attempt)
        claims, covers = (netlist.count(f'FLAVOR "{kind}"') for kind in ("assert", "cover"))
        if covered_by:
            reached = covered_by()
            covers, problems = reached.covers, problems + reached.problems
        return Result(claims, covers, depth, problems)

    return run


def _limits(**settings):
    return by_sby(
        lambda: limits.LimitsProof(OcsSettings(**settings)),
        induction=limits.INDUCTION_DEPTH,
        covered_by=by_checker(
            lambda: limits.LimitsReached(settings.get("dac", "ad5535b")),
            simulated=limits.COVER_CYCLES,
        ),
    )


_OWN_BUS_RULES = {"nic-host": BesideItsTransport}
_BESIDES_BUS_RULES = {
    LIBRARY: [
        Proof(
            "`SkidBuffer`: stream rules, order, no loss",
            by_checker(lambda: KeepsOrder(SkidBuffer(2), 2, 1)),
        ),
        Proof("`Fifo`: the same", by_checker(lambda: KeepsOrder(Fifo(2, 4), 4, 1))),
        Proof(
            "`Fifo` in block RAM: the same",
            by_checker(lambda: KeepsOrder(Fifo(2, 4, block_ram=True), 5, 2)),
        ),
        Proof("`ForwardingRam` loses no write", by_checker(Forwards)),
        Proof("`RegisterFile`: AXI-Lite rules", by_checker(AnswersWrites)),
    ],
    "egress": [
        Proof(
            "A lossless class cannot overflow",
            by_sby(
                lambda: egress.Lossless(egress.HEADROOM), induction=egress.DEPTH, cover=egress.SIZE
            ),
        ),
    ],
    "ocs-ctrl": [
        Proof("Voltage and slew limits, AD5535B", _limits()),
        Proof("Voltage and slew limits, AD5372", _limits(ports=5, dac="ad5372")),
    ],
    "pacer": [
        Proof("No descriptor is lost, doubled or reordered", by_checker(pacer.EachOnce)),
        Proof("None leaves before its gap or its hold ends", by_checker(pacer.NeverEarly)),
        Proof(
            "Its commit stage is never early",
            by_sby(
                commit.CommitsOnTime, induction=commit.INDUCTION_DEPTH, cover=commit.COVER_DEPTH
            ),
        ),
    ],
    "transport": [
        Proof(
            "A completion or ACK follows its writes, and tells of their failures alone",
            by_checker(transport.VouchesOnlyForWrites),
        ),
        Proof("Nothing is read after its completion", by_checker(transport.FreesItsBuffer)),
    ],
}


def _bus_rules(plan):
    deep = plan.deep_channels
    own = _OWN_BUS_RULES.get(plan.name, lambda deep: BusRules(plan.smallest_design(), deep))
    cuts = {"cut_above": plan.exact_ram_words, "uncut": plan.rams_on_ports}
    result = by_checker(lambda: own(deep), **cuts)()
    witnessed = coverage.measure(plan)["witnessed"] if deep else []
    unseen = [f"no bench stalls {name} before a transfer" for name in deep if name not in witnessed]
    return result._replace(covers=result.covers + len(deep), problems=result.problems + unseen)


def proofs_of(name):
    own = _BESIDES_BUS_RULES.get(name, [])
    if name == LIBRARY or plan_for(name).test_settings or plan_for(name).shell_benches:
        return own
    return [Proof("Stream and AXI-Lite rules", lambda: _bus_rules(plan_for(name))), *own]
