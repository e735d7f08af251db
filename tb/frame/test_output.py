"""Whole-or-nothing files, and the build cache."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lightpace.defs.errors import InputError
from lightpace.files.atomic import atomic_file, atomic_folder, write_folder, write_text
from lightpace.files.cache import cached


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
