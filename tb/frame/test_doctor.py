"""Finding tools."""

from lightpace.sim.rtl import verilator
from tb.lib.command import lightpace


def test_an_old_verilator_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "verilator").write_text("#!/bin/sh\necho 'Verilator 5.006 2023-01-22'\n")
    (tmp_path / "verilator").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(verilator, "_from_conda", lambda: None)
    monkeypatch.setattr(verilator, "_from_wheel", lambda: None)
    done = lightpace("doctor", "--json")
    assert done.status == 2 and done.json["verilator"] is None
    assert "5.006, older than 5.036; run `lightpace doctor --install`" in done.stderr


def test_doctor_finds_verilator():
    assert lightpace("doctor", "--json").json["verilator"].startswith("5.")
