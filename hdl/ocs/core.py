"""The optical switch controller."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib.wiring import connect, flipped

from ...defs.ocs.formats import Event, Power, Region
from ...defs.ocs.registers import ocs_registers
from ...defs.ocs.settings import OcsSettings
from ..lib.axil import AxiLite, axil_signature
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from ..lib.registers import RegisterFile
from .adc import AdcLanes, adc_pins
from .interlock import Interlock
from .inverse import MirrorInverse
from .memories import add_memories
from .output import OutputStage, dac_pins
from .records import PORT_STATUS
from .router import Router
from .sequencer import Sequencer
from .trajectory import Trajectory


class OcsCtrl(Component):
    """Steers, locks and holds two mirrors for each circuit, through DAC and ADC pins.

    Each 50 us tick one datapath serves all circuits: router and interlock, then sequencer, then
    trajectory and mirror inverse. Meanwhile the DACs are sent the drives of the tick before, and
    the ADCs sample the taps for the tick after. So a sample shows on the DAC pins ``LOOP_TICKS``
    ticks later.
    ``tick`` pulses at the start of each, while the core is powered.
    """

    LOOP_TICKS = 2

    def __init__(self, settings: OcsSettings) -> None:
        self.settings = settings
        self.s_axil: AxiLite = In(axil_signature())
        self.dac = Out(dac_pins(settings))
        """SPI, load and reset pins of the DACs."""
        self.adc = Out(adc_pins(settings))
        """SPI pins of the ADCs."""
        self.hv_enable = Out(1)
        """Switches the high-voltage supply on."""
        self.irq = Out(1)
        """High while an enabled event is set."""
        self.tick = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings, ports = self.settings, self.settings.ports
        m.submodules.registers = registers = RegisterFile(ocs_registers(settings))
        m.submodules.output = output = OutputStage(settings)
        m.submodules.adc = adc = AdcLanes(settings)
        m.submodules.router = router = Router(ports)
        m.submodules.interlock = interlock = Interlock(registers)
        m.submodules.sequencer = sequencer = Sequencer(ports, registers)
        m.submodules.trajectory = trajectory = Trajectory(ports, registers)
        m.submodules.inverse = inverse = MirrorInverse(ports, registers)
        memories, word_missed = add_memories(m, settings, registers)
        supply, route = output.supply, registers.command("route")
        running = named(m, supply.power == Power.RUN, "running")

        connect(m, flipped(self.s_axil), registers.bus)
        connect(m, flipped(self.dac), output.dac)
        connect(m, flipped(self.adc), adc.pins)
        connect(m, sequencer.batch, router.batch)
        connect(m, router.request, interlock.request)
        connect(m, interlock.clearance, sequencer.clearance)
        connect(m, trajectory.point, inverse.point)
        for post, box in zip(sequencer.posts, trajectory.posts, strict=True):
            connect(m, post, box)
        for region, reader in (
            (Region.TABLE, sequencer.table),
            (Region.PROBES, sequencer.probes),
            (Region.LAUNCH, sequencer.launch),
            (Region.HOMES, sequencer.homes),
            (Region.SHAPES, trajectory.shapes),
            (Region.TRIM, inverse.trims),
        ):
            connect(m, reader, memories[region])

        bank = supply.count[0]
        drives = (inverse.valid, inverse.axis, inverse.drive)
        taps = (adc.valid, adc.output, Cat(adc.sample, adc.fault))
        tap = Cat(sequencer.tap, sequencer.tap_rejected)
        m.d.comb += [
            output.drive.eq(_tick_delay(m, "drives", 4 * ports, bank, drives, output.axis)),
            tap.eq(_tick_delay(m, "taps", ports, bank, taps, sequencer.tap_output)),
            interlock.enable.eq(registers["control", "enable"]),
            interlock.due.eq(supply.phase == 0),
            interlock.checked.eq(router.checked),
            interlock.running.eq(running),
            output.enable.eq(interlock.powered),
            self.hv_enable.eq(output.hv_enable),
            self.tick.eq(supply.start),
            adc.start.eq(supply.start),
            adc.waking.eq(supply.power == Power.RESET),
            router.start.eq(supply.start),
            router.running.eq(running & ~interlock.leaving),
            router.sequenced.eq(sequencer.done),
            router.command_valid.eq(route.valid),
            router.command.eq(route.payload),
            route.ready.eq(1),
            sequencer.start.eq(router.checked),
            sequencer.running.eq(running),
            trajectory.start.eq(sequencer.done),
            trajectory.running.eq(running),
            trajectory.lagging.eq(interlock.clearance.lag_ticks.any()),
            registers["status", "power"].eq(Mux(interlock.leaving, Power.SHUTDOWN, supply.power)),
            registers["status", "pending"].eq(router.pending),
            registers["status", "rejected"].eq(router.rejected),
            registers["status", "staged"].eq(router.staged),
            registers["status", "tuning"].eq(sequencer.any_tuning),
        ]

        port_missed = self._port_status(m, registers, sequencer, running)
        refusals = (router.command_refused | word_missed | port_missed) + router.batch_refused
        alarms = {
            Event.LOSS_OF_LIGHT: ("light_losses", sequencer.darkened),
            Event.LOCKED: ("locks", sequencer.locked),
            Event.FAILED: ("failures", sequencer.failed),
            Event.REFUSED: ("refusals", named(m, refusals, "refusals")),
            Event.ADC_FAULT: ("adc_faults", adc.fault & running),
        }
        m.d.comb += [
            *(registers.count(*alarm) for alarm in alarms.values()),
            registers.flag("events", Cat(alarms[event][1].any() for event in Event)),
            registers.count("ticks", supply.start),
            registers.count("clamped", output.guard.clamped),
            registers.count("slew_limited", output.guard.slew_limited),
        ]
        m.d.sync += self.irq.eq((registers["events"] & registers["irq_enable"]).any())
        return m

    def _port_status(
        self, m: Module, registers: RegisterFile, sequencer: Sequencer, running: Any
    ) -> Any:
        """Serves ``port_select``. Returns a pulse for each port that does not exist."""
        m.submodules.statuses = statuses = Ram(PORT_STATUS, self.settings.ports)
        select = registers.command("port_select")
        exists = named(m, select.payload < self.settings.ports, "port_exists")
        m.d.comb += [
            statuses.write_enable.eq(sequencer.status_valid),
            statuses.write_address.eq(sequencer.batch.input),
            statuses.write_data.eq(sequencer.status),
            statuses.read_address.eq(select.payload),
        ]
        reading = select.valid & ~select.ready & ~statuses.write_enable
        m.d.comb += select.ready.eq(registered(m, reading, "status_read"))
        with m.If(select.ready):
            for name, _ in PORT_STATUS:
                found = Mux(exists & running, statuses.read_data[name], 0)
                m.d.sync += registers["port_status", str(name)].eq(found)
        return select.ready & ~exists


def _tick_delay(
    m: Module, name: str, depth: int, bank: Any, written: tuple[Any, Any, Any], read_index: Any
) -> Any:
    """What (valid, index, value) stored at ``read_index`` in the tick before, a cycle later."""
    valid, index, value = written
    m.submodules[name] = ram = Ram(value.shape(), 2 * depth)
    m.d.comb += [
        ram.write_enable.eq(valid),
        ram.write_address.eq(Cat(bank, index)),
        ram.write_data.eq(value),
        ram.read_address.eq(Cat(~bank, read_index)),
    ]
    return ram.read_data
