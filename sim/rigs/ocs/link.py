"""The link that a circuit is part of, and the margin that the switch's loss leaves it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ....defs.budget.link import Element, Link
from ....defs.budget.presets import transceiver
from ....defs.budget.settings import BudgetSettings
from ....defs.config import Config
from ....defs.errors import InputError
from ....files.budget import read_description, read_link
from ...models.budget import evaluate, with_switch_loss

_PATCHES = (Element("patch", 0.5),) * 2
FR4_LINK = Link(transceiver("400G-FR4"), _PATCHES)
CIRCULATOR_LINK = Link(transceiver("400G-LR4-6"), _PATCHES, circulators=True)
"""FR4 has no room for two circulators beside a 2 dB switch."""


def margin_rule(
    config: Config, link_file: Path | None, link: Link = FR4_LINK, circulators: bool | None = None
) -> tuple[Link, Callable[[float | None], float]]:
    """The file's link or else ``link``, and its margin by the switch's loss (None: dark)."""
    if link_file:
        link = read_link(link_file)
        config = Config({"budget": read_description(link_file).settings}).updated(config.given)
    if circulators is not None:
        link = replace(link, circulators=circulators)
    settings = config[BudgetSettings]

    def margin_db(loss_db: float | None) -> float:
        # Noise can make a lossless path look like a gain.
        loss_db = None if loss_db is None else max(loss_db, 0)
        return evaluate(with_switch_loss(link, loss_db), settings).margin_db

    return link, margin_db


def max_switch_loss_db(config: Config, link_file: Path | None) -> float:
    """The loss at which the margin is 0. Reflections keep it from being a plain subtraction."""
    link, margin_db = margin_rule(config, link_file)
    if not margin_db(0) >= 0:
        raise InputError(f"{link_file}: the link has no margin even through a lossless switch")
    bearable, too_much = 0.0, link.transceiver.allowed_loss_db + 1
    while too_much - bearable > 1e-6:
        middle = (bearable + too_much) / 2
        bearable, too_much = (middle, too_much) if margin_db(middle) >= 0 else (bearable, middle)
    return bearable
