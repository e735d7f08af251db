"""``lightpace bench transport``: two generated endpoints, joined by a link."""

import time
from dataclasses import replace
from statistics import fmean
from typing import Any

from ....defs.config import Config
from ....defs.ethernet import wire_bytes
from ....defs.transport.settings import TransportBenchSettings, TransportSettings
from ....defs.transport.wire import frame_overhead
from ....defs.transport.work import Status
from ...fabric.statistics import summarise
from ...rigs.transport.audit import audit
from ...rigs.transport.endpoint import ENDPOINT
from ...rtl.designs import cached_design
from ...runs.fabric.engines import simulate
from ...runs.fabric.plan import make_plan
from .figures import LINK_BPS, RTT_SECONDS, WARM_UP_PACKETS, Rig
from .soak import audited_episode, soak

LOSSES = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1)
CUT_SEEDS = 3
REORDER_WINDOWS = (0.0625, 0.25, 0.375)
DROPS = 5
STALLS_MS, OUTAGES_MS = (2, 50), (2,)
AUDITED_EPISODES = 6
AUDITED_PACKETS = 5000


def modelled_goodput(rig: Rig, mode: str, loss: float, packets: int) -> float:
    """The fabric simulator on the same path, with the cut off. Its path has two links."""
    settings = rig.settings
    packet_bytes = wire_bytes(frame_overhead(False) + settings.mtu)
    packet_seconds = 8 * packet_bytes / LINK_BPS
    warmup = WARM_UP_PACKETS * packet_seconds
    tables = {
        "run": {"warmup": warmup, "duration": warmup + packets * packet_seconds}
        | {"seed": rig.seed, "first_window": "rule"},
        "workload": {"incast": 1},
        "fabric": {"rate": LINK_BPS, "link_delay": RTT_SECONDS / 4, "mtu": settings.mtu}
        | {"loss": 1 - (1 - loss) ** 0.5},
        "recovery": {"mode": mode, "window": settings.window},
        "swift": {"cut_on_sack_loss": False, "initial_cwnd": settings.window},
    }
    summary = summarise(simulate(make_plan(Config(tables))).seen)
    return summary["goodput_gbps"] * 1e9 / (LINK_BPS * settings.mtu / packet_bytes)


def _goodput_row(rig: Rig, loss: float, packets: int) -> dict[str, float]:
    # With the cut, the moments of a few losses decide a run.
    seeds = range(rig.seed, rig.seed + (CUT_SEEDS if loss else 1))
    cut = [Rig(rig.design, rig.settings, seed).goodput(loss, packets, cut=True) for seed in seeds]
    shares = {
        "loss_percent": loss,
        "cut_off": rig.goodput(loss, packets, cut=False),
        "cut_on": fmean(cut),
        "cut_on_least": min(cut),
        "cut_on_most": max(cut),
        "model_cut_off": modelled_goodput(rig, "sack", loss, packets),
        "model_go_back_n": modelled_goodput(rig, "go-back-n", loss, packets),
    }
    return {name: round(100 * share, 2) for name, share in shares.items()}


def _reordering_row(rig: Rig, packets: int) -> dict[str, float]:
    needless = max(rig.needless_share(packets, jitter=jitter) for jitter in (False, True))
    return {
        "reorder_window": rig.settings.reorder_window,
        "drop_to_retransmission_rtts": max(rig.recovery_times(DROPS)),
        "needless_retransmits_percent": 100 * needless,
    }


def measure(config: Config) -> dict[str, Any]:
    settings, bench = config[TransportSettings], config[TransportBenchSettings]
    design = cached_design(ENDPOINT, settings)
    rig = Rig(design, settings, bench.seed)
    figures: dict[str, Any] = {
        "goodput_percent": [_goodput_row(rig, loss, bench.packets) for loss in LOSSES],
        "reordering": [
            _reordering_row(
                Rig(design, replace(settings, reorder_window=window), bench.seed), bench.packets
            )
            for window in sorted({*REORDER_WINDOWS, settings.reorder_window})
        ],
        "comeback": [
            {"event": event, "ms": ms}
            | rig.comeback(ms / 1e3, is_outage=event == "outage", jumps=True)._asdict()
            for event, lengths in (("memory stall", STALLS_MS), ("outage", OUTAGES_MS))
            for ms in lengths
        ],
        "cycles_per_small_packet": rig.cycles_per_small_packet(
            settings.connections, 5 * bench.packets
        ),
        "single_connection_cycles_per_small_packet": rig.cycles_per_small_packet(1, 1000, delay=1),
    }

    seeds = range(bench.seed * AUDITED_EPISODES, (bench.seed + 1) * AUDITED_EPISODES)
    findings = [audit(audited_episode(design, settings, AUDITED_PACKETS, seed)) for seed in seeds]
    mismatches = [text for found in findings for text in found.mismatches]
    figures["packets_held_to_the_model"] = sum(found.packets for found in findings)
    figures["mismatches"] = len(mismatches)
    if mismatches:
        figures["first_mismatch"] = mismatches[0]

    started = time.process_time()
    totals = soak(design, settings, bench.soak // 2, bench.seed)
    totals += soak(design, settings, bench.soak - bench.soak // 2, bench.seed + 1, is_fatal=True)
    shown = ("packets_placed", "retransmits", "probes", "timeouts", "duplicates", "not_ready")
    figures["soak"] = [{name: totals[name] for name in (*shown, "bad_frames", "episodes", "wraps")}]
    faults = ("bad_crcs", "bad_ip_headers", "wrong_peer_data", "write_errors", "failures")
    figures["soak_faults"] = [{name: totals[name] for name in faults}]
    figures["soak_completions"] = [{status.name.lower(): totals[status.name] for status in Status}]
    seconds = time.process_time() - started
    return figures | {"soak_packets_per_cpu_second": round(totals["packets_placed"] / seconds)}
