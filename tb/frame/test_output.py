"""Whole-or-nothing files, the build cache, and finding tools."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lightpace.cli.output import print_result
from lightpace.defs.errors import InputError
from lightpace.files.atomic import atomic_file, atomic_folder, write_folder, write_text
from lightpace.files.cache import cached
from lightpace.sim.rtl import verilator
from tb.lib.command import lightpace


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_failure_leaves_earlier_output(tmp_path):
    write_folder(tmp_path, {"a": "old", "b": "old"})
    with pytest.raises(KeyError), atomic_file(tmp_path / "a") as file:
        file.write(b"new")
        raise KeyError
    with pytest.raises(KeyError), atomic_folder(tmp_path) as scratch:
        (scratch / "b").write_text("new")
        raise KeyError
    assert contents(tmp_path) == {"a": "old", "b": "old"}


def test_success_keeps_other_files_and_links(tmp_path):
    write_folder(tmp_path, {"a": "old", "b": "old"})
    (tmp_path / "link").symlink_to("a")
    write_text(tmp_path / "link", "new")
    write_folder(tmp_path, {"c": "new"})
    assert contents(tmp_path) == {"a": "new", "link": "new", "b": "old", "c": "new"}


def test_the_wrong_kind_of_path_is_explained(tmp_path):
    write_text(tmp_path / "file", "")
    with pytest.raises(InputError, match="it is a folder"):
        write_text(tmp_path, "")
    with pytest.raises(InputError, match="it is a file"):
        write_folder(tmp_path / "file", {})


def test_the_cache_builds_once_and_keeps_no_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTPACE_CACHE", str(tmp_path))
    with pytest.raises(ZeroDivisionError):
        cached("thing", ["a"], lambda folder: 1 / 0)
    builds = []
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda key: cached("thing", [key], builds.append), "ab" * 8))
    assert len(folders) == len(builds) == 2


def test_an_old_verilator_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "verilator").write_text("#!/bin/sh\necho 'Verilator 5.006 2023-01-22'\n")
    (tmp_path / "verilator").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(verilator, "_from_conda", lambda: None)
    monkeypatch.setattr(verilator, "_from_wheel", lambda: None)
    done = lightpace("doctor", "--json")
    assert done.status == 2 and done.json["verilator"] is None
    assert "5.006, older than 5.036; run `lightpace doctor --install`" in done.stderr


def test_a_table_shows_one_spelling_of_a_key(capsys):
    print_result({"duration_s": 2, "seconds": 2, "gbps": 5}, as_json=False)
    assert capsys.readouterr().out.split() == ["duration_s", "2", "gbps", "5"]


def test_doctor_finds_verilator():
    assert lightpace("doctor", "--json").json["verilator"].startswith("5.")


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["pase"], "'pace'"),
        (["generate", "paser", "-o", "x"], "'pacer'"),
        (["bench", "pace"], "'pacer'"),
    ],
)
def test_a_misspelt_name_gets_a_suggestion(arguments, hint):
    done = lightpace(*arguments)
    assert (done.status, done.stdout) == (2, "") and f"did you mean {hint}" in done.stderr
