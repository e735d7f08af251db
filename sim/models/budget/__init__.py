"""The golden model of an optical link's budget."""

from .margin import Budget, Status, evaluate, with_switch_loss
from .survey import Survey, survey

__all__ = ["Budget", "Status", "Survey", "evaluate", "survey", "with_switch_loss"]
