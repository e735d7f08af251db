"""What the pages of several kinds of run have in common."""

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ...defs.config import known_tables
from ...files.config import Tables
from .page import Page


def changed_settings_table(page: Page, tables: Tables) -> None:
    rows = [
        (f"{table}.{key}", known_tables()[table].rules()[key].show(values[key]))
        for table, values in tables.items()
        for key, default in known_tables()[table]().as_dict().items()
        if values.get(key, default) != default
    ]
    page.table("Settings that differ from their defaults", ("Key", "Value"), rows)


def logarithmic(axes: Axes, name: str) -> None:
    """Make axis ``x`` or ``y`` logarithmic, labelled 1, 2, 5, 10, and not in powers."""
    axes.set(**{f"{name}scale": "log"})
    axis = axes.xaxis if name == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 4 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=list(steps)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
