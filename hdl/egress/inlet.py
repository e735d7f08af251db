"""One input of the port: its stages wired to each other and to their registers."""

from amaranth import Cat, Module, Mux, Signal

from ...defs.egress.settings import EgressSettings
from ..lib.logic import registered
from ..lib.registers import RegisterFile
from .accounts import Accounts
from .classifier import Classifier
from .pfc_sender import PfcSender
from .queues import Queues
from .sender import Sender


class Inlet:
    """Adds input ``index`` to ``m``. ``paused`` has the classes that the output may not send."""

    def __init__(
        self,
        m: Module,
        settings: EgressSettings,
        registers: RegisterFile,
        index: int,
        paused: Signal,
    ) -> None:
        self._m, self._index = m, index
        sizes = [size // settings.cell_bytes for size in settings.buffer_bytes]
        self.classifier = classifier = Classifier(settings.width, settings.frame_cells)
        self.accounts = accounts = Accounts(sizes, settings.frame_cells, settings.lossless_mask)
        self.queues = queues = Queues(classifier.cell.shape(), sizes)
        self.pauses = pauses = PfcSender(settings.width)
        for name in ("classifier", "accounts", "queues", "pauses"):
            m.submodules[f"{name}{index}"] = getattr(self, name)

        cut_through = registers[f"cut_through_{index}"]
        shift = settings.cell_bytes.bit_length() - 1
        m.d.comb += [
            classifier.trust_dscp.eq(registers["trust_dscp"]),
            classifier.default_class.eq(registers["default_class"]),
            classifier.dscp_map.eq(registers["dscp_map"]),
            accounts.valid.eq(classifier.valid),
            accounts.first.eq(classifier.first),
            accounts.classes.eq(classifier.classes),
            accounts.freed.eq(queues.freed),
            accounts.xoff.eq(registers[f"xoff_{index}"][shift:]),
            accounts.xon.eq(registers[f"xon_{index}"][shift:]),
            queues.cell.eq(classifier.cell),
            queues.valid.eq(classifier.valid),
            queues.classes.eq(classifier.classes),
            queues.first.eq(classifier.first),
            queues.stored.eq(accounts.stored),
            queues.cut_through.eq(registered(m, cut_through, f"cuts_through{index}")),
            pauses.wanted.eq(accounts.pause),
            pauses.quanta.eq(registers["pause_quanta"]),
            pauses.refresh.eq(registers["refresh"]),
            pauses.mac.eq(registers["mac"]),
        ]
        for number, level in enumerate(accounts.levels):
            m.d.comb += registers[f"held_class{number}_{index}"].eq(level.shift_left(shift))

        begins = classifier.valid & classifier.first
        events = {
            "received": begins,
            "dropped": accounts.dropped.any(),
            "lossless_dropped": (accounts.dropped & settings.lossless_mask).any(),
            "control": begins & ~classifier.classes.any(),
            "truncated": classifier.truncated,
            "pauses_sent": pauses.sent,
        }
        m.d.comb += [registers.count(f"{name}_{index}", event) for name, event in events.items()]

        # Only a frame that has none ahead of it in its own queue may go around the RAM. By the
        # time the sender lets it, that ring is empty, so the frame is sure to be admitted.
        is_clear = Mux(cut_through, ~queues.waiting & ~paused, 0)
        clear = registered(m, is_clear, f"clear_classes{index}")
        self._may_bypass = queues.settled & (classifier.classes & clear).any()
        self.idle = classifier.idle & ~Cat(pauses.o.valid, accounts.pause).any()

    def obey(self, sender: Sender) -> None:
        queues, index = self.queues, self._index
        self._m.d.comb += [
            sender.arriving[index].eq(self.classifier.valid),
            sender.arriving_classes[index].eq(self.classifier.classes),
            sender.beginning[index].eq(self.classifier.beginning),
            sender.arriving_last[index].eq(self.classifier.cell.last),
            sender.may_bypass[index].eq(self._may_bypass),
            sender.has_cell[index].eq(queues.has_cell),
            sender.ends[index].eq(queues.ends),
            queues.started.eq(sender.started[index]),
            queues.read.eq(sender.read[index]),
            queues.bypass.eq(sender.bypass[index]),
        ]
