"""An AXI4 memory that counts the writes to every byte, and serves only what is lent out."""

from typing import Any

from .world import BURST, OUTSIDE, QUEUE, TOO_LATE, World, complain, happens

_SLAVE_ERROR = 2
_PAGE_BYTES = 4096


def drive_memory(world: World, side: int, pins: Any) -> None:
    plan, conditions, end = world.plan[0], world.conditions[0], world.ends[side]
    stall = 1.0 if conditions.held_memory == side else conditions.stall
    pins.m_axi_arready = end.read_tail - end.read_head < QUEUE and not happens(stall)
    pins.m_axi_awready = end.write_tail - end.answer_head < QUEUE and not happens(stall)
    pins.m_axi_wready = end.write_head < end.write_tail and not happens(stall)
    if not pins.m_axi_rvalid and end.read_head < end.read_tail and not happens(stall):
        burst = world.reads_due[side, end.read_head % QUEUE]
        if burst.due <= plan.cycle:
            for lane in range(plan.bus_bytes):
                pins.m_axi_rdata[lane] = world.memory[side, burst.address + lane]
            pins.m_axi_rvalid, pins.m_axi_rlast, pins.m_axi_rresp = 1, burst.beats == 1, 0
            if happens(conditions.read_error):
                pins.m_axi_rresp = _SLAVE_ERROR
                for lane in range(plan.bus_bytes):
                    pins.m_axi_rdata[lane] ^= 0xFF
    if not pins.m_axi_bvalid and end.answer_head < end.write_head and not happens(stall):
        burst = world.writes_due[side, end.answer_head % QUEUE]
        pins.m_axi_bvalid = burst.due <= plan.cycle
        pins.m_axi_bresp = _SLAVE_ERROR if burst.fails else 0


def serve_memory(world: World, side: int, pins: Any) -> None:
    plan, end = world.plan[0], world.ends[side]
    if pins.m_axi_rvalid and pins.m_axi_rready:
        pins.m_axi_rvalid = 0
        burst = world.reads_due[side, end.read_head % QUEUE]
        if _advance(world, burst):
            world.regions[side, burst.region].bursts -= 1
            end.read_head += 1
    if pins.m_axi_bvalid and pins.m_axi_bready:
        pins.m_axi_bvalid = 0
        burst = world.writes_due[side, end.answer_head % QUEUE]
        world.regions[side, burst.region].bursts -= 1
        world.regions[side, burst.region].has_failed |= burst.fails
        end.answer_head += 1
    if pins.m_axi_wvalid and pins.m_axi_wready:
        burst = world.writes_due[side, end.write_head % QUEUE]
        for lane in range(plan.bus_bytes):
            if pins.m_axi_wstrb >> lane & 1:
                if not burst.fails:
                    world.memory[side, burst.address + lane] = pins.m_axi_wdata[lane]
                world.writes[side, burst.address + lane] += 1
                end.bytes_written += 1
        if pins.m_axi_wlast != (burst.beats == 1):
            complain(world, BURST, burst.address)
        burst.due = plan.cycle + world.conditions[0].memory_latency
        end.write_head += _advance(world, burst)
    if pins.m_axi_arvalid and pins.m_axi_arready:
        burst = world.reads_due[side, end.read_tail % QUEUE]
        end.read_tail += _accept(world, side, burst, pins.m_axi_araddr, pins.m_axi_arlen)
    if pins.m_axi_awvalid and pins.m_axi_awready:
        burst = world.writes_due[side, end.write_tail % QUEUE]
        end.write_tail += _accept(world, side, burst, pins.m_axi_awaddr, pins.m_axi_awlen)
        burst.fails = happens(world.conditions[0].write_error)


def _accept(world: World, side: int, burst: Any, address: int, more_beats: int) -> int:
    plan = world.plan[0]
    size = (more_beats + 1) * plan.bus_bytes
    if address % plan.bus_bytes or address % _PAGE_BYTES + size > _PAGE_BYTES:
        complain(world, BURST, address)
    if not 0 <= address <= world.memory.shape[1] - size:
        complain(world, OUTSIDE, address)
        return 0
    burst.address, burst.beats, burst.region = address, more_beats + 1, address // plan.stride
    region = world.regions[side, burst.region]
    region.bursts += 1
    if not region.is_lent:
        complain(world, TOO_LATE, address)
    burst.due = plan.cycle + world.conditions[0].memory_latency
    return 1


def _advance(world: World, burst: Any) -> bool:
    """Returns whether that was the burst's last beat."""
    burst.address += world.plan[0].bus_bytes
    burst.beats -= 1
    return burst.beats == 0
