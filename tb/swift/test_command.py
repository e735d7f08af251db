"""``lightpace swift``, as a user runs it."""

import csv

import pytest

from lightpace.sim.models.swift import integer
from tb.lib.command import lightpace

HEADER = "cwnd,delay_ns,hops,acked,since_decrease_ns"
PLAIN = ("--set", "swift.base_target=20us", "--set", "swift.fs_range=0")


@pytest.fixture
def run(tmp_path):
    def run(text, *options):
        source = tmp_path / "in.csv"
        source.write_bytes(text if isinstance(text, bytes) else text.encode())
        return lightpace("swift", source, "-o", tmp_path / "out.csv", "--json", *PLAIN, *options)

    def written():
        return list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))

    run.written = written
    run.windows = lambda: [float(row["cwnd_out"]) for row in written()]
    return run


@pytest.mark.parametrize("engine", ["both", "rtl", "model", "float"])
def test_each_row_is_an_update_of_its_own(run, engine):
    rows = {
        "16,10000,0,2,0": 16.125,
        "100,25000,0,1,25000": 84,
        "100,25000,0,1,24999.9": 100,
        "100,25000,0,1,35184372089": 84,  # as long as the timestamps take to wrap
        "600,90000,0,1,1e6": 256,
        "0.0015,90000,0,1,1e6": 0.001,
    }
    done = run("\n".join([HEADER, *rows]), "--engine", engine)
    assert (done.status, done.json["events"]) == (0, len(rows))
    assert done.json.get("mismatches") == (0 if engine == "both" else None)
    assert run.windows() == pytest.approx(list(rows.values()), rel=1e-3)


def test_more_rows_than_flows_keep_their_order(run):
    windows = [1 + row / 64 for row in range(9000)]
    done = run("\n".join([HEADER, *(f"{cwnd},50000,0,1,0" for cwnd in windows)]))
    assert done.json["mismatches"] == 0
    assert run.windows() == windows


def test_other_columns_are_copied_and_an_earlier_result_replaced(run):
    text = 'Note;cwnd_out;acked;hops;CWND;delay_ns;since_decrease_ns\r\n"é; ok";9;1;0;0,5;1e3;0\r\n'
    assert run(text.encode("utf-8-sig"), "--engine", "model").status == 0
    (row,) = run.written()
    assert (row["Note"], row["CWND"], row["cwnd_out"]) == ("é; ok", "0.5", "1.5")


def test_a_table_without_rows_gives_one_without_rows(run):
    assert run(HEADER).json["events"] == 0
    assert run.written() == []


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ("0,1,1,1,1", "cwnd"),
        ("5000,1,1,1,1", "cwnd"),
        ("1,nan,1,1,1", "delay_ns"),
        ("1,2e10,1,1,1", "delay_ns"),
        ("1,1,64,1,1", "hops"),
        ("1,1,1,1.5,1", "acked"),
        ("1,1,1,1,-1", "since_decrease_ns"),
    ],
)
def test_a_bad_cell_is_named_and_earlier_output_survives(run, row, column):
    run(f"{HEADER}\n4,1,1,1,1", "--engine", "model")
    done = run(f"{HEADER}\n8,1,1,1,1\n{row}")
    assert done.status == 2
    assert f"line 3, column '{column}'" in done.stderr
    assert run.windows() == [4.25]


def test_a_delay_too_long_for_the_gateware_is_reported(run):
    done = run(f"{HEADER}\n8,1e9,1,1,2e9")
    assert "swift.tick" in done.stderr
    assert run.windows() == [4]


def test_a_mismatch_fails_and_the_output_is_the_rtls(run, monkeypatch):
    monkeypatch.setattr(integer, "grow", lambda params, cwnd, acked: cwnd)
    done = run(f"{HEADER}\n8,90000,1,1,1e6\n4,1,1,1,1")
    assert (done.status, done.json["mismatches"]) == (1, 1)
    assert done.json["first_mismatch"].startswith("line 3, flow 1: cwnd is")
    assert run.windows() == [4, 4.25]


def test_output_from_decimal_commas_reads_back(run, tmp_path):
    run(f"{HEADER.replace(',', ';')}\n16;100,125;3;1;9\n", "--engine", "model")
    first = run.written()
    assert run((tmp_path / "out.csv").read_text(), "--engine", "model").status == 0
    assert run.written() == first and first[0]["delay_ns"] == "100.125"
