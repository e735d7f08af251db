"""Where things lie in a frame, and the units of the port's measurements."""

CLASSES = 8

VLAN_TYPES = (0x8100, 0x88A8)
IP_AT = 14
IPV4_CHECKSUM_AT = 10
PARSED_BYTES = 32
"""Enough for one VLAN tag and an IPv4 checksum. A shorter frame is not looked into."""

CONTROL_TYPE = 0x8808
PFC_DESTINATION = bytes.fromhex("0180c2000001")
PFC_OPCODE = 0x0101
OPCODE_AT = 14
ENABLE_AT = 17
TIMES_AT = 18
PFC_BYTES = TIMES_AT + 2 * CLASSES
"""Without the padding."""
QUANTUM_BITS = 512
MAX_QUANTA = 0xFFFF

QUANTA_FRACTION = 12
"""Bits behind the point in the quanta that pass in a cycle."""
WATCHDOG_TICK_CYCLES = 256
STALL_CYCLES = 1024
"""An input that is silent this long inside a frame has that frame ended for it."""

TIME_BITS = 32
DEPTH_BITS = 24
UTILISATION_BITS = 17
FULL_UTILISATION = 1 << 16
SCALE_BITS = 17
SCALE_FRACTION = 8
"""Bits behind the point in the utilisation that one byte in a window is worth."""
SMOOTHING_SHIFT = 2
"""Each window moves the utilisation a quarter of the way to its own."""
