"""The manual is true: its commands run as printed, and its links lead somewhere."""

import gzip
import re

import pytest
import typer

from lightpace.cli.main import app
from tb.lib.data import ROOT
from tb.manual import sample
from tb.manual.pages import PAGES, anchors_of, prose_of, steps_of
from tb.manual.reader import follow


def pages_with(wanted):
    chosen = [page for page in PAGES if any(map(wanted, steps_of(page.read_text())))]
    return pytest.mark.parametrize("page", chosen, ids=[page.stem for page in chosen])


@pages_with(lambda step: step.is_quick)
def test_quick_commands_run_as_printed(page, tmp_path):
    follow(page, [step for step in steps_of(page.read_text()) if step.is_quick], tmp_path)


@pytest.mark.slow
@pages_with(lambda step: step.can_run)
def test_every_command_runs_as_printed(page, tmp_path):
    follow(page, [step for step in steps_of(page.read_text()) if step.can_run], tmp_path)


@pages_with(lambda step: step.text.startswith("lightpace "))
def test_every_command_has_the_options_that_it_is_given(page):
    for step in steps_of(page.read_text()):
        if step.text.startswith("lightpace "):
            command, words = typer.main.get_command(app), step.words[1:]
            while hasattr(command, "get_command"):
                command = command.get_command(None, words.pop(0))
            command.make_context("lightpace", [word for word in words if word != "&"])


def test_make_has_the_targets_that_the_pages_name():
    targets = re.findall(r"^([a-z]+):.*##", (ROOT / "Makefile").read_text(), re.M)
    for page in PAGES:
        text = page.read_text()
        named = re.findall(r"`make ([a-z]+)\b", text)
        named += [step.words[1] for step in steps_of(text) if step.text.startswith("make ")]
        assert set(named) <= set(targets), page.name


@pytest.mark.parametrize("page", PAGES, ids=[page.stem for page in PAGES])
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target.read_text()), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme] == []


def test_the_sample_capture_is_what_its_script_writes():
    assert gzip.decompress(sample.PATH.read_bytes()) == sample.capture()
