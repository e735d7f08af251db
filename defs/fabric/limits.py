"""The largest inputs that the fabric simulator takes. Anything beyond them is refused."""

from ..errors import InputError

MAX_HOSTS = 65_536
MAX_SWITCHES = 8_192
MAX_LINKS = 1 << 20
MAX_FLOWS = 1 << 22
MAX_WINDOW_PLACES = 1 << 26  # flows that run at once, times `recovery.window`
MAX_PACKETS = 1 << 24  # in the fabric at once
MAX_FLOW_BYTES = 1 << 50
MAX_NODE_NUMBER = (1 << 31) - 1
MAX_SECONDS = 1e6  # times are picoseconds in 63 bits

PS_PER_SECOND = 10**12


def check_count(count: int, limit: int, what: str, where: str) -> None:
    if count > limit:
        raise InputError(f"{where}: {count:,} {what} are more than the limit of {limit:,}")


def picoseconds(seconds: float) -> int:
    return round(seconds * PS_PER_SECOND)
