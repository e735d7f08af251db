"""Each end's AXI4 memory, which may be touched only where it is lent out."""

from typing import Any

from ...rtl.memory import ILLEGAL, QUEUE, READS, WRITES, drive_memory, serve_memory
from .world import BURST, OUTSIDE, TOO_LATE, World, complain


def drive_regions(world: World, side: int, pins: Any) -> None:
    conditions, end = world.conditions[0], world.ends[side]
    end.stall = 1.0 if conditions.held_memory == side else conditions.stall
    end.read_error, end.write_error = conditions.read_error, conditions.write_error
    end.latency = conditions.memory_latency
    drive_memory(end, world.bursts[side], world.memory[side], pins, world.plan[0].cycle)


def serve_regions(world: World, side: int, pins: Any) -> None:
    plan, end, bursts = world.plan[0], world.ends[side], world.bursts[side]
    regions = world.regions[side]
    if pins.m_axi_rvalid and pins.m_axi_rready and pins.m_axi_rlast:
        regions[bursts[READS, end.read_head % QUEUE].start // plan.stride].bursts -= 1
    if pins.m_axi_bvalid and pins.m_axi_bready:
        burst = bursts[WRITES, end.answer_head % QUEUE]
        regions[burst.start // plan.stride].bursts -= 1
        regions[burst.start // plan.stride].has_failed |= burst.fails
    contents, writes = world.memory[side], world.writes[side]
    fault = serve_memory(end, bursts, contents, writes, pins, plan.cycle)
    if fault:
        complain(world, BURST if fault == ILLEGAL else OUTSIDE, end.fault_at)
        return
    if pins.m_axi_arvalid and pins.m_axi_arready:
        _borrow(world, side, pins.m_axi_araddr)
    if pins.m_axi_awvalid and pins.m_axi_awready:
        _borrow(world, side, pins.m_axi_awaddr)


def _borrow(world: World, side: int, address: int) -> None:
    region = world.regions[side, address // world.plan[0].stride]
    region.bursts += 1
    if not region.is_lent:
        complain(world, TOO_LATE, address)
