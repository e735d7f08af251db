"""What the files of every plug-in have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from ....defs.config import Config
from ....defs.errors import InputError
from ....defs.export.settings import ExportSettings
from ....defs.settings import Settings
from ..package import Package, manifest, package
from ..render import render
from .exported import Exported

CORUNDUM_APP_HOOKS = ("corundum.mk", "corundum_app.mk", "corundum_config.tcl")


class Plugin(ABC):
    top: str
    """The module that the shell instantiates, in a file of that name."""
    cores: dict[str, Exported[Any]]
    """The first is the one that the manifest names."""
    other_tables: Sequence[Settings] = ()
    """The settings that it takes to generate the others again."""

    def __init__(self, name: str, config: Config) -> None:
        self.name, self.options = name, config[ExportSettings]
        if self.options != ExportSettings(suffix=self.options.suffix):
            raise InputError("the shell decides the reset and the time: set only export.suffix")

    @abstractmethod
    def glue(self) -> dict[str, str]:
        """Every file but those of the cores."""

    def module_name(self, name: str) -> str:
        return "_".join(filter(None, ["lightpace", name, self.options.suffix]))

    def with_hooks(
        self, modules: dict[str, str], hooks: Iterable[str], template: str = "", **facts: Any
    ) -> dict[str, str]:
        """``modules``, the top level, and the files by which the shell's build finds them."""
        top = f"{self.top}.v"
        sources = [*(f"{core.top}.v" for core in self.cores.values()), *modules, top]
        templates = {top: template or top} | {path: path.rpartition("/")[2] for path in hooks}
        return modules | {
            path: render(f"shells/{name}", sources=sources, **facts)
            for path, name in templates.items()
        }

    def package(self) -> Package:
        files: dict[str, str] = {}
        for exported in self.cores.values():
            files |= package(exported.core, exported.settings, self.options).files
        del files["manifest.json"]
        files |= self.glue()
        first = next(iter(self.cores.values()))
        tables = [first.settings, *self.other_tables, self.options]
        files["manifest.json"] = manifest(
            first.core.name, self.top, tables, files, self.name, first.core.rule
        )
        return Package(self.top, files)


def refuse_times(settings: Any, shell: str) -> None:
    if settings.timed:
        raise InputError(
            f"`timed` must be false in {shell}, which gives a frame no time. To hold a flow back, "
            'use the pacer\'s command "not before"'
        )
