"""Every text format, saved in any ordinary way and damaged in any way. Captures have their own."""

import re
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightpace.defs.errors import InputError
from lightpace.defs.export.settings import ExportSettings
from lightpace.files.config import load_config
from lightpace.files.fabric_runs import read_manifest
from lightpace.files.loss_table import read_loss_table
from lightpace.files.rates import MAX_ROWS, read_rates
from lightpace.sim.bench.files.samples import FORMATS

RECORDS = 4
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
NUMBERS = [
    "0",
    "-1",
    "1.5",
    "1,5",
    "1,000",
    "1e9",
    "1e999",
    "-1e-999",
    "nan",
    "inf",
    "0x10",
    "1_0",
    "²",
    "٣",
    "4294967296",
]
MARKS = [*"\"'#,;|\t\n\0[]{}=%", "", " ", "->", "[[loss]]", "null", "true", "é", "9" * 5000]

every_format = pytest.mark.parametrize("name", FORMATS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")

    @cache
    def read(name, content):
        path = folder / f"sample{FORMATS[name].suffix}"
        path.write_bytes(content)
        return repr(FORMATS[name].read(path, RECORDS))

    return read


@st.composite
def saved_again(draw, name):
    lines = FORMATS[name].text(RECORDS).splitlines()
    if FORMATS[name].suffix == ".csv":
        delimiter, mark = draw(st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]))
        quote, end = draw(st.sampled_from(["", '"'])), draw(st.sampled_from(["", delimiter]))

        def cell(text):
            return quote + re.sub(r"^(-?\d+)\.(\d+)$", rf"\1{mark}\2", text) + quote

        lines = [delimiter.join(map(cell, line.split(","))) + end for line in lines]
        lines = [draw(st.sampled_from([line, line.upper()])) for line in lines]
    elif FORMATS[name].suffix not in (".toml", ".json"):
        gap, end = draw(st.sampled_from([(" ", ""), ("\t", ""), ("   ", " # µs"), (",", ",")]))
        lines = [line.replace(" ", gap) + end for line in lines]
    else:
        space = draw(st.sampled_from([" ", "\u00a0"]))
        quoted = draw(st.sampled_from([r'"\1"', "\u201c\\1\u201d"]))
        lines = [re.sub(r'"(.*?)"', quoted, line).replace(" = ", f"{space}= ") for line in lines]
    for _ in range(draw(st.integers(0, 3))):
        lines.insert(draw(st.integers(0, len(lines))), draw(st.sampled_from(["", "  "])))
    if draw(st.booleans()):
        lines = ["```text", *lines, "```"]
    end = draw(st.sampled_from(["\n", "\r\n", "\r", " \n"]))
    return (end.join(lines) + draw(st.sampled_from([end, ""]))).encode(
        draw(st.sampled_from(ENCODINGS))
    )


@st.composite
def damaged(draw, name):
    pieces = re.findall(r"[\w.]+|.", FORMATS[name].text(RECORDS), re.S)
    words = [at for at, piece in enumerate(pieces) if piece[0].isalnum()]
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.sampled_from(words) | st.integers(0, len(pieces) - 1))
        pieces[at] = draw(st.sampled_from(NUMBERS) | st.sampled_from(MARKS + pieces))
    content = "".join(pieces).encode()
    return content[: draw(st.none() | st.integers(0, len(content)))]


@every_format
@settings(max_examples=25)
@given(data=st.data())
def test_a_file_reads_the_same_however_it_was_saved(read, name, data):
    clean = read(name, FORMATS[name].text(RECORDS).encode())
    assert read(name, data.draw(saved_again(name))) == clean


@every_format
@settings(max_examples=80)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_briefly_by_name(read, name, data):
    try:
        assert not re.search(r"[ \[(]nan[,\])]", read(name, data.draw(damaged(name))))
    except InputError as error:
        assert "sample" in str(error) and len(str(error)) < 1000


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"events", "sweeps", "cdf", "losses"}))
def test_a_file_past_its_limit_is_refused_with_the_limit(read, name):
    """Events have no limit, and `bench files` tries the three whose files are slow to make."""
    with pytest.raises(InputError, match=r"(limit of|at most) [\d,]+"):
        read.__wrapped__(name, FORMATS[name].beyond().encode())


def test_a_file_of_words_takes_its_decimal_mark_as_a_table_does(read):
    assert read("cdf", b"10.000;0,5\n20.000;1\n") == read("cdf", b"10000 0.5\n20000 1\n")


def test_too_many_rows_are_noticed_before_any_cell_is_parsed(tmp_path):
    (tmp_path / "r.csv").write_text("flow,rate\n" + "0,fast\n" * (MAX_ROWS + 1))
    with pytest.raises(InputError, match="more than the limit"):
        read_rates(tmp_path / "r.csv")


@pytest.mark.parametrize("reset", ["LOW", " low ", "\uff4c\uff4f\uff57"])
def test_keywords_and_versions_are_read_as_people_type_them(tmp_path, reset):
    (tmp_path / "s.toml").write_text(f'format_version = "1"\nexport.reset = "{reset}"', "utf-8")
    assert load_config(tmp_path / "s.toml")[ExportSettings].reset == "low"


@pytest.mark.parametrize("corner", ["", "in"])
def test_a_matrix_whose_port_numbers_became_floats_keeps_its_labels(tmp_path, corner):
    (tmp_path / "m.csv").write_text(f"{corner},1.0,2.0\n1.0,0.5,1.5\n2.0,2.5,3.5\n")
    assert read_loss_table(tmp_path / "m.csv") == {
        (1, 1): 0.5,
        (1, 2): 1.5,
        (2, 1): 2.5,
        (2, 2): 3.5,
    }


@pytest.mark.parametrize("parts", ["[]", '{"run": 1}', '{}, "inputs": {"a": 1}'])
def test_a_manifest_of_the_wrong_shape_is_refused(tmp_path, parts):
    (tmp_path / "manifest.json").write_text(f'{{"format_version": 1, "settings": {parts}}}')
    with pytest.raises(InputError, match="not written by"):
        read_manifest(tmp_path)
