"""The pacer's rate port, which congestion control drives."""

from amaranth.lib import data
from amaranth.utils import ceil_log2

from ...defs.pacer.commands import VALUE_BITS


def command_layout(flows: int) -> data.StructLayout:
    """``op`` is a ``PaceOp``, which also says what ``value`` means."""
    return data.StructLayout({"flow": ceil_log2(flows), "op": 3, "value": VALUE_BITS})
