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
    """A message did not fit the buffer posted for it, or the peer had stopped waiting."""
    MEMORY_ERROR = 6
    """The receiver's memory failed a write of this message. The connection goes on."""
    PEER_LOST = 7
    """The buffer's sender has failed, or was silent for ``transport.receive_timeout``."""
