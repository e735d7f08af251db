import dataclasses

import pytest

from lightpace.defs.errors import InputError
from lightpace.defs.export.settings import ExportSettings
from lightpace.defs.pacer.settings import PacerSettings
from lightpace.files.config import load_config
from lightpace.sim.runs.fabric.scenario import load_scenario


def test_a_refusal_gives_key_value_and_range():
    with pytest.raises(InputError, match=r"^pacer\.flows = 15: must be from 16 to 65536$"):
        PacerSettings(flows=15)


def test_a_suffix_cannot_smuggle_verilog():
    with pytest.raises(InputError, match=r"export\.suffix"):
        ExportSettings(suffix="a; module b")


def test_the_hash_follows_values_but_not_their_spelling():
    assert PacerSettings(burst="4KiB").digest == PacerSettings().digest
    assert dataclasses.replace(PacerSettings(), flows=32).digest != PacerSettings().digest


def test_set_wins_over_a_file_as_windows_saves_it(tmp_path):
    text = 'format_version = 1\r\n[pacer]\r\nflows = 8\r\nclock = "322 MHz"\r\n'
    (tmp_path / "s.toml").write_text(text, encoding="utf-16")
    config = load_config(tmp_path / "s.toml", ["pacer.flows = 64"])
    assert config[PacerSettings] == PacerSettings(flows=64, clock=322e6)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[pacr]\nflows = 16", "s.toml: unknown settings table 'pacr': did you mean 'pacer'"),
        ("[pacer]\nbrust = 0", "s.toml: unknown setting 'pacer.brust': did you mean 'pacer.burst'"),
        ("[pacer]\nclock = 250MHz", r"line 2.*needs quotes"),
        ("[pacer]\nflows = [16]", r"pacer\.flows = \[16\]"),
        ("flows = 16", "must be inside a table"),
        ("format_version = 2", "format_version is 2"),
        ("{}", "nor a manifest"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, complaint):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=complaint):
        load_config(tmp_path / "s.toml")


@pytest.mark.parametrize(
    ("overrides", "start"),
    [([], r".*first\.toml: run\.seed"), (["run.seed=y"], r"run\.seed"), (["rn.a=1"], "unknown")],
)
def test_a_refusal_names_the_file_that_is_at_fault_and_no_other(tmp_path, overrides, start):
    (tmp_path / "first.toml").write_text(f"run.seed = {1 if overrides else -1}")
    (tmp_path / "second.toml").write_text('run.cc = "hpcc"')
    with pytest.raises(InputError, match=f"^{start}"):
        load_scenario([tmp_path / "first.toml", tmp_path / "second.toml"], overrides)


@pytest.mark.parametrize("key", ["buffer_alpha", "bufer"])
def test_an_override_with_a_like_name_does_not_hide_the_file(tmp_path, key):
    (tmp_path / "s.toml").write_text(f"fabric.{key} = -1")
    with pytest.raises(InputError, match=r"s\.toml: "):
        load_config(tmp_path / "s.toml", ["fabric.buffer=1MB"])


def test_a_malformed_override_shows_the_form():
    with pytest.raises(InputError, match=r"table\.key=value"):
        load_config(None, ["flows=16"])
