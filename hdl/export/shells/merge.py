"""``Merge`` under the name that programs may already import."""

from ...lib.merge import Merge

__all__ = ["Merge"]
