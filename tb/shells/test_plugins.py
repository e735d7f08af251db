"""The plug-ins' files, and the hooks by which each shell's build finds them."""

import json
import re

import pytest

from lightpace.defs.config import Config
from lightpace.defs.errors import InputError
from lightpace.files.atomic import write_folder
from lightpace.files.config import load_config
from lightpace.hdl.export.shells.inline_plugin import InlinePlugin
from lightpace.hdl.export.shells.scheduler_plugin import SchedulerPlugin
from lightpace.sim.runs.generate import make_package
from tb.lib.command import lightpace
from tb.lib.tools import require, run, verilator_on_path


@pytest.mark.slow
def test_two_plug_ins_are_whole_in_one_folder_and_a_manifest_makes_one_again(tmp_path):
    settings = ["pacer.flows=32", "pacer_axis.width=64", "int.node_id=9", "export.suffix=a"]
    options = [word for setting in settings for word in ("--set", setting)]
    lightpace("generate", "pacer", "--shell", "corundum", "-o", tmp_path, *options)
    done = lightpace("generate", "pacer-axis", "--shell", "corundum", "-o", tmp_path, *options)
    assert "mqnic_app_block" in done.stdout
    assert "FLOWS_VALUE 0x20u" in (tmp_path / "lightpace_pacer_axis_a.h").read_text()
    assert "NODE_ID_RESET 0x9u" in (tmp_path / "lightpace_int_sink_a.h").read_text()

    hooks = "".join(path.read_text() for path in tmp_path.glob("corundum_*.mk"))
    sources = re.findall(r"LIGHTPACE\)(\S+\.v)", hooks)
    assert sorted(sources) == sorted(path.name for path in tmp_path.glob("*.v"))
    lint = ["verilator", "--lint-only", "-Wno-WIDTH", "-Wno-CASEOVERLAP", "-Wno-CASEINCOMPLETE"]
    lint += ["-Wno-ASCRANGE", "-Wno-MULTITOP"]
    run(*lint, *sources, cwd=tmp_path, env=verilator_on_path(tmp_path))

    manifest = tmp_path / "manifest.json"
    assert json.loads(manifest.read_text())["shell"] == "corundum"
    first, again = (
        InlinePlugin("corundum", load_config(*a)) for a in [(None, settings), (manifest,)]
    )
    assert again.cores == first.cores


def test_corundums_build_takes_the_files_and_switches_the_block_on(tmp_path):
    require("make")
    require("tclsh")
    write_folder(tmp_path / "lightpace", InlinePlugin("corundum", Config()).glue())
    scheduler = SchedulerPlugin("corundum", Config({"pacer": {"flows": 16}}))
    write_folder(tmp_path / "lightpace", scheduler.glue())
    names = ("APP_ID", "APP_ENABLE", "APP_CTRL_ENABLE", "APP_AXIS_IF_ENABLE", "IF_COUNT")
    build = {
        "Makefile": "SYN_FILES = top.v app/mqnic_app_block.v rtl/mqnic_tx_scheduler_block_rr.v\n"
        "CONFIG_TCL_FILES = ./config.tcl\n"
        "include ../$(CONFIG)\nall:\n\t@echo $(SYN_FILES)\n\t@tclsh $(CONFIG_TCL_FILES)\n",
        "config.tcl": "".join(f'dict set params {name} "0"\n' for name in names) + "puts $params",
    }
    write_folder(tmp_path / "board", build)
    printed = run("make", "-s", "CONFIG=lightpace/corundum.mk", cwd=tmp_path / "board")
    files, parameters = (line.split() for line in printed.splitlines())
    assert [name for name in files if "_block" in name.rpartition("/")[2]] == [
        str(tmp_path / "lightpace" / f"mqnic_{block}_block.v") for block in ("tx_scheduler", "app")
    ]
    assert files[0] == "top.v" and parameters[1::2] == ["32'h4C504345", "1", "1", "1", "0"]


def test_opennics_build_finds_every_file_that_it_reads():
    plugin = InlinePlugin("opennic", Config())
    files = plugin.glue()
    read = set(re.findall(r"^read_verilog -quiet (\S+)", files["build_box_250mhz.tcl"], re.M))
    cores = {f"{core.top}.v" for core in plugin.cores.values()}
    assert read == cores | {name for name in files if name.endswith(".v") and "/" not in name}
    connected = re.findall(r"^  \.(\w+)\(", files["box_250mhz/user_plugin_250mhz_inst.vh"], re.M)
    declared = re.findall(
        r"^  (?:in|out)put .*?(\w+)(?: = 0)?,?$", files["lightpace_opennic.v"], re.M
    )
    assert sorted(connected) == sorted(declared)
    assert plugin.cores["source"].settings.mtu == 1500


@pytest.mark.parametrize(
    ("core", "shell", "setting", "message"),
    [
        ("swift", "corundum", "pacer.flows=16", "swift has none"),
        ("pacer", "opennic", "pacer.flows=16", "pacer has none for opennic"),
        ("pacer", "corundum", "pacer.timed=true", "must be false"),
        ("nic", "corundum", "nic.host=false", "must be true in corundum"),
        ("nic", "opennic", "nic.host=true", "nic has none for opennic"),
        ("pacer-axis", "corundrum", "pacer.flows=16", "corundum"),
        ("pacer-axis", "opennic", "pacer_axis.width=256", "must be 512 in opennic"),
        ("pacer-axis", "opennic", "pacer.clock=322MHz", "must be 250"),
        ("pacer-axis", "corundum", "int.width=64", "set pacer_axis.width"),
        ("pacer-axis", "corundum", "export.reset=low", "the shell decides"),
    ],
)
def test_what_a_shell_cannot_take_is_refused(core, shell, setting, message):
    with pytest.raises(InputError, match=message):
        make_package(core, load_config(None, [setting]), shell=shell)
