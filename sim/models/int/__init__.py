"""Golden models of the three INT roles, a whole frame at a time."""

from .packet import Result
from .sink import Sink
from .source import Source
from .transit import Transit

MODELS = {"source": Source, "transit": Transit, "sink": Sink}

__all__ = ["MODELS", "Result", "Sink", "Source", "Transit"]
