"""The handshakes of exported Verilog, found by the names of its ports."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Channel:
    """The ports whose names start as a ``valid`` does."""

    stem: str
    is_input: bool
    has_ready: bool
    fields: dict[str, int]
    """The width of each port that moves with ``valid``."""

    @property
    def name(self):
        return self.stem.removesuffix("_t").rstrip("_")

    @property
    def valid(self):
        return f"{self.stem}valid"

    @property
    def ready(self):
        return f"{self.stem}ready"


def channels_of(design):
    for valid in design.ports:
        if valid.name.endswith("valid"):
            stem = valid.name.removesuffix("valid")
            fields = {
                port.name: port.width
                for port in design.ports
                if port.name.startswith(stem)
                and (port.group, port.is_input) == (valid.group, valid.is_input)
                and port is not valid
            }
            has_ready = any(port.name == f"{stem}ready" for port in design.ports)
            yield Channel(stem, valid.is_input, has_ready, fields)


def handshakes_of(design):
    """The channels that can stall."""
    return [channel for channel in channels_of(design) if channel.has_ready]
