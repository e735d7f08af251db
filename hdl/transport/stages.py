"""The stages of an operation on a connection."""

from enum import IntEnum


class Stage(IntEnum):
    """Cycles since the operation addressed the table of connections."""

    ADDRESSED = 0
    READ = 1
    LOADED = 2
    """The row is in flip-flops, and addresses the tables of packets, messages or buffers."""
    COMPUTED = 3
    FETCHED = 4
    """What those tables gave is in flip-flops."""
    JUDGED = 5
    """The rules decide."""
    FINISHED = 6
    """Their decision takes effect."""
    STORED = 7


ADDRESSED, READ, LOADED, COMPUTED, FETCHED, JUDGED, FINISHED, STORED = Stage
