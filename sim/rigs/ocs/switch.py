"""A whole optical switch in simulation: a controller, the plant, and the driver on top."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numba

from ....defs.config import Config
from ....defs.ocs.chips import ADC_CHANNELS
from ....defs.ocs.formats import TICK_HZ, TICK_SECONDS, Power
from ....defs.ocs.settings import OcsSettings, OpticsSettings, PlantSettings, ServoSettings
from ....host.ocs.driver import OcsDriver
from ...jit import prepare
from ...models.ocs import servo
from ...models.ocs.controller import ServoModel
from ...optics.plant import NO_LIGHT_DBM, Plant

if TYPE_CHECKING:
    from .board import Board


@functools.cache
def _compiled_tick() -> Callable[..., None]:
    # Not inlined, the cached integer and float builds could be linked to each other's helpers.
    prepare(servo.tick, forceinline=True)
    return numba.njit(cache=True)(servo.tick)


class SimulatedSwitch:
    """Time passes only in ``advance``, and while ``driver`` waits. Ports count from 1.

    ::

        switch = SimulatedSwitch(Config(), Engine.RTL).start()
        switch.driver.connect(12, 88)
        switch.driver.wait_settled()
        switch.driver.status(12).loss_db

    The object is also the controller's bus. On the Verilog, accesses take clock cycles too: a
    tick for every 40 or so. ``plant`` holds the truth, and counts its ports from 0.
    """

    def __init__(self, config: Config, engine: str = "model", *, seed: int = 1) -> None:
        self.config, self.engine = config, str(engine)
        self.settings = config[OcsSettings]
        self.plant = Plant(self.settings, config[OpticsSettings], config[PlantSettings], seed)
        self.board: Board | None = None
        self.model: ServoModel | None = None
        if engine in ("rtl", "both"):
            from . import board  # Amaranth is slow to import

            self.board = board.Board(self.settings, seed=seed)
        if engine != "rtl":
            self.model = self._new_model()
        self.mismatches = 0
        """Ticks and register reads in which the Verilog and the model differed."""
        self.first_mismatch = ""
        self._watchers: list[Callable[[], None]] = []
        self._faulty_adcs: set[int] = set()
        self._volts_per_code = self.settings.volts_per_code
        self.driver = self.new_driver()

    def _new_model(self) -> ServoModel:
        floating = self.engine == "float"
        return ServoModel(self.settings, floating=floating, step=_compiled_tick())

    def new_driver(self) -> OcsDriver:
        """What a host that has just restarted would make."""
        return OcsDriver(self, self.settings, wait=self.advance)

    def start(self, table_volts: Any = None) -> "SimulatedSwitch":
        """Load a table (by default the plant's, ``plant.table_error`` off) and power up."""
        if table_volts is None:
            table_volts = self.plant.table_volts(self.plant.settings.table_error)
        self.driver.configure(self.plant.optics, self.config[ServoSettings], table_volts)
        self.driver.power_up()
        return self

    @property
    def seconds(self) -> float:
        return self.plant.ticks * TICK_SECONDS

    @property
    def irq(self) -> bool:
        return self._controller.irq

    @property
    def _controller(self) -> "Board | ServoModel":
        controller = self.board or self.model
        assert controller is not None
        return controller

    def advance(self, seconds: float) -> None:
        for _ in range(math.ceil(seconds * TICK_HZ - 1e-6)):
            self.tick()

    def tick(self) -> None:
        samples = self.plant.tap_codes
        codes: Any = None
        if self.model:
            codes = self.model.tick(self._as_received(samples))
        if self.board:
            expected, codes = codes, self.board.tick(samples)
            if self.model:
                self._compare_pins(self.model, self.board, expected, codes)
        self.plant.tick(codes * self._volts_per_code, self._controller.high_voltage)
        for watcher in self._watchers:
            watcher()

    @contextmanager
    def watching(self, watcher: Callable[[], None]) -> Iterator[None]:
        """Call ``watcher`` after each tick of the block."""
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    # The truth, and faults

    def excess_db(self, source: int, target: int) -> float:
        """How far a circuit's loss is above its best at this moment."""
        return float(self.plant.excess_db(self.plant.angles, [source - 1], [target - 1])[0])

    def loss_db(self, source: int, target: int) -> float:
        return self.plant.path_loss_db[source - 1, target - 1] + self.excess_db(source, target)

    def cut_fibre(self, source: int) -> None:
        self.plant.launch_dbm[source - 1] = NO_LIGHT_DBM

    def mend_fibre(self, source: int) -> None:
        self.plant.launch_dbm[source - 1] = self.plant.optics.launch

    def reset(self) -> None:
        """Pulse the core's reset, which drops the supply, every circuit and the tuning."""
        if self.board:
            self.board.reset()
        if self.model:
            self.model = self._new_model()

    def garble_adc(self, lane: int, faulty: bool = True) -> None:
        """Corrupt the address echo of the ADC (from 0) that serves 16 outputs."""
        (self._faulty_adcs.add if faulty else self._faulty_adcs.discard)(lane)
        if self.board:
            self.board.garble_adc(lane, faulty)

    def _as_received(self, samples: Any) -> Any:
        for lane in self._faulty_adcs:
            samples = samples.copy()
            samples[lane * ADC_CHANNELS :][:ADC_CHANNELS] = servo.BAD_ECHO
        return samples

    # The bus

    def read32(self, address: int) -> int:
        self._make_time()
        value = self._controller.read32(address)
        if self.board and self.model and (expected := self.model.read32(address)) != value:
            self._mismatch(f"register {address:#x}", expected, value)
        return value

    def write32(self, address: int, value: int) -> None:
        self._make_time()
        for controller in filter(None, (self.board, self.model)):
            controller.write32(address, value)

    def _make_time(self) -> None:
        if self.board and not self.board.has_time:
            self.tick()

    def _compare_pins(self, model: ServoModel, board: "Board", expected: Any, codes: Any) -> None:
        if model.high_voltage != board.high_voltage:
            self._mismatch("hv_enable", model.high_voltage, board.high_voltage)
        elif model.irq != board.irq:
            self._mismatch("irq", model.irq, board.irq)
        elif model.power >= Power.RAMP and (differs := expected != codes).any():
            electrode = int(differs.argmax())
            self._mismatch(f"electrode {electrode}", expected[electrode], codes[electrode])

    def _mismatch(self, where: str, expected: Any, found: Any) -> None:
        self.mismatches += 1
        if not self.first_mismatch:
            self.first_mismatch = f"tick {self.plant.ticks}, {where}: model {expected}, RTL {found}"
