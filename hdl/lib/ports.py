"""Components whose ports are declared once: direction, shape, type and meaning in one place.

Some names mean the same everywhere, and are not explained again:

    i, o       a stage's stream in and out
    now        the time, in cycles
    s_axil     the core's registers
    is_busy    the stage has work in hand, so the core must not report itself idle
    *_write    a write to the table of that name, with its own ``valid``
"""

from collections.abc import Iterator
from typing import Any, Protocol, cast, overload

from amaranth import Shape, Signal
from amaranth.lib import data, stream, wiring


class _ArrayView(data.View):
    """A view of an ``ArrayLayout``, which Amaranth's stubs do not know to be iterable."""

    def __iter__(self) -> Iterator[Any]: ...


class _Direction(Protocol):
    """Amaranth's ``In`` and ``Out``, typed as what the attribute holds once the port is made."""

    @overload
    def __call__(self, shape: int | range | Shape, *, init: int = 0) -> Signal: ...
    @overload
    def __call__(self, shape: data.ArrayLayout) -> _ArrayView: ...
    @overload
    def __call__(self, shape: data.StructLayout) -> data.View: ...
    @overload
    def __call__(self, shape: stream.Signature) -> stream.Interface: ...
    @overload
    def __call__(self, shape: Any) -> Any: ...


In, Out = cast(_Direction, wiring.In), cast(_Direction, wiring.Out)


class Component(wiring.Component):
    """Set ``self.valid = In(1)`` and so on, then call this ``__init__`` to make those ports."""

    def __init__(self) -> None:
        members = {name: it for name, it in vars(self).items() if isinstance(it, wiring.Member)}
        for name in members:
            delattr(self, name)
        super().__init__(members, src_loc_at=1)
