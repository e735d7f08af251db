"""The messages and buffers that users post, and how they complete."""

from enum import IntEnum

LENGTH_BITS = 30


class Status(IntEnum):
    OK = 0
    QUEUE_FULL = 1
    """Refused at once: the connection already holds ``transport.messages``."""
    NOT_OPEN = 2
    """Refused at once."""
    CLOSED = 3
    """The driver closed or reopened the connection first."""
    RETRY_LIMIT = 4
    REMOTE_ERROR = 5
    """A message did not fit the buffer posted for it."""
    MEMORY_ERROR = 6
    """A write to memory has failed since the driver last cleared ``faults``."""
