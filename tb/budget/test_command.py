import math

import pytest

from lightpace.defs.errors import InputError
from lightpace.files.budget import read_link
from lightpace.files.loss_table import MAX_PORTS, read_loss_table
from tb.lib.command import lightpace
from tb.lib.data import EXAMPLES

BUDGETS = EXAMPLES / "budget"
TEXTBOOK, FR4_SWITCH = BUDGETS / "textbook.toml", BUDGETS / "fr4_switch.toml"
LOSSES = [f"--loss={item}" for item in ("patch=0.5dB", "in=0.8 dB", "mirrors=1,2", "out=0.7dB")]


def budget(*arguments):
    return lightpace("budget", *arguments, "--json")


@pytest.fixture
def save(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "input").write_text(text, encoding=encoding)
        return tmp_path / "input"

    return write


@pytest.mark.parametrize(
    ("arguments", "loss_db", "margin_db"),
    [
        (["--launch", "-1dBm", "--sensitivity", "-9.5dBm", *LOSSES], 3.2, 5.3),
        (["--pmd", "800G-DR8", *LOSSES], 3.2, -0.2),
        (["--pmd", "400G-FR4"], 0, 4),
        (["--pmd", "DR8", "--oma", "1.2dBm", "--tdecq", "2.4dB", *LOSSES], 3.2, 0.8),
        ([TEXTBOOK], 3.2, 5.3),
        ([TEXTBOOK, "--loss", "patch=0.5dB"], 3.7, 4.8),
        ([TEXTBOOK, "--launch", "1mW"], 3.2, 6.3),
        ([TEXTBOOK, "--pmd", "800G-DR8"], 3.2, -0.2),
        ([FR4_SWITCH], 3.15, 0.72),
    ],
)
def test_margins_and_exit_status(arguments, loss_db, margin_db):
    run = budget(*arguments)
    assert run.json["loss_db"] == loss_db
    assert sum(item["loss_db"] for item in run.json["items"]) == pytest.approx(loss_db)
    assert run.json["margin_db"] == pytest.approx(margin_db, abs=0.005)
    assert run.status == (margin_db < 0) == (run.json["ber"] > 2.4e-4)


@pytest.mark.parametrize("cause", ["--launch=0mW", "--launch=-200dBm", "--loss=cut=dark"])
def test_no_light_is_shown_as_dark(cause):
    run = budget("--pmd", "FR4", cause)
    assert (run.status, run.json["status"], run.json["received_dbm"]) == (1, "dark", None)
    assert "dark" in lightpace("budget", "--pmd", "FR4", cause).stdout


def test_overload_fails_despite_a_margin():
    run = budget(TEXTBOOK, "--overload", "-5dBm")
    assert (run.status, run.json["status"], run.json["margin_db"]) == (1, "overload", 5.3)


def test_set_wins_over_the_files_settings(save):
    path = save('pmd =\u00a0"LR4"\ncirculators = true\n[budget]\ncirculator_loss = "1dB"', "utf-16")
    assert budget(path).json["loss_db"] == 2
    assert budget(path, "--set", "budget.circulator_loss=0.5dB").json["loss_db"] == 1
    assert budget(path, "--no-circulators").json["loss_db"] == 0


def test_a_reflectance_given_as_an_option_is_charged():
    run = budget("--pmd", "DR4", "--loss", "joint=0dB@-26dB")
    penalty_db = -10 * math.log10(1 - 12 * 3 * 10**-2.6 / (1 - 10**-0.35))
    assert run.json["margin_db"] == pytest.approx(3 - (penalty_db - 0.1))


def test_worst_pair_and_yield(tmp_path):
    table, output = BUDGETS / "switch_losses.csv", tmp_path / "pairs.csv"
    run = budget(TEXTBOOK, "--pmd", "DR8", "--loss-table", table, "-o", output)
    assert (run.status, run.json["worst_pair"]) == (1, {"in_port": 2, "out_port": 3})
    assert (run.json["margin_db"], run.json["yield"]) == (-0.55, 8 / 9)
    assert read_loss_table(output) == read_loss_table(table)
    assert "2,3,3.05,3.55,-0.55," in output.read_text()


def test_the_output_may_not_be_the_loss_table(save):
    table = save(text := (BUDGETS / "switch_losses.csv").read_text())
    run = budget(TEXTBOOK, "--loss-table", table, "-o", table)
    assert (run.status, "would overwrite" in run.stderr, table.read_text()) == (2, True, text)


def test_a_loss_table_that_replaces_no_loss_is_said_to_be_added(save):
    link = ("--pmd", "LR4", "--loss-table", save("in,out,loss\n1,1,2.4"), "--loss")
    assert budget(*link, "switch=2.5dB").stderr == ""
    run = budget(*link, "OCS=2.5dB")
    assert run.json["loss_db"] == 4.9 and "added to all" in run.stderr


def test_presets_come_with_sources_and_certainty():
    figures = {f["figure"]: f for f in budget("--presets", "--pmd", "DR8").json["figures"]}
    assert figures["launch_min_dbm"]["certainty"] == "secondary"
    assert "Trixon" in figures["launch_min_dbm"]["source"]
    assert "receive_min_dbm" in budget("--pmd", "DR8").json["unconfirmed"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name the optics"),
        (["--launch", "-1dBm"], "both powers"),
        (["--pmd", "400G-FR5"], "did you mean '400G-FR4'"),
        (["--pmd", "FR4", "--oma", "1dBm"], "the OMA and the TDECQ"),
        (["--pmd", "FR4", "--loss", "patch=-0.5dB"], "positive number"),
        (["--pmd", "FR4", "--loss", "patch"], "--loss patch:"),
        (["--pmd", "FR4", "--loss", "patch=0.5dB@45dB"], "like -45dB"),
        (["--pmd", "FR4", "--sensitivity", "0mW"], "--sensitivity: 0mW is no light"),
        (["--pmd", "FR4", "-o", "unused.csv"], "add --loss-table"),
        (["absent.toml"], "cannot be read"),
    ],
)
def test_bad_options(arguments, message):
    run = budget(*arguments)
    assert (run.status, run.stdout) == (2, "")
    assert message in run.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = 2", "this release reads 1"),
        ("launch = -1dBm", "line 1.*needs quotes"),
        ("lanch = 1", "did you mean 'launch'"),
        ("loss = 3", r"headed \[\[loss\]\]"),
        ("[[loss]]\nloss = 1\n[[loss]]\nloss = 'x'", "input: loss: entry 2: loss: 'x' is not"),
        ("[[loss]]\nloss = 1\nlength_km = 1", "either loss, or length_km"),
        ("[[loss]]\nloss = 1\npmd = 'FR4'", "move 'pmd' above"),
        ("[[loss]]\nloss = 1\ncount = 1e9", "from 0 to 256"),
        ("[budget]\nmpi_discount = 2", "budget.mpi_discount = 2"),
        ("circulators = 'no'", "true or false"),
        ("", "input: name the optics"),
    ],
)
def test_bad_budget_files(save, text, message):
    with pytest.raises(InputError, match=message):
        read_link(save(text))


@pytest.mark.parametrize(
    "text",
    [
        "in_port,out_port,x1_V,loss_dB\n1,1,9,1.5\n1,2,9,2\n2,1,9,1.25\n2,2,9,dark",
        "IL (dB);Output;Input\n1,5;1;1\n2 dB;2;1\n1,25;1;2\n;2;2",
        "1.5,2\n1.25,nan",
        "Losses in dB\n1,5;2\n1,25;",
        "1.5e+00 2.0e+00\n1.25e+00 inf",
        ",1,2\n1,1.5,2\n2,1.25,",
        "in/out\t2\t1\n2\tdark\t1.25\n1\t2\t1.5",
    ],
)
def test_loss_tables_as_pairs_or_as_a_matrix(save, text):
    assert read_loss_table(save(text)) == {(1, 1): 1.5, (1, 2): 2, (2, 1): 1.25, (2, 2): math.inf}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("in,out,loss\n", "no rows"),
        ("in,out,loss\n1,1,1\n1,1,2", "line 3: input 1 to output 1 is listed twice"),
        ("in,out,loss\n1,1,-1.5", "line 2, column 'loss': -1.5 is a gain"),
        ("in,out,los\n1,1,1\n1,2,1", "no column 'loss_db'"),
        ("1,1,1.5\n1,2,1.5", "no header.*square matrix"),
        ("n/a,1.5\n1,2", "line 1, column 1: 'n/a' is not"),
        ("1.5,x\n1,2", "line 1, column 2: 'x' is not"),
        (",1,2\n1,1,1\n1,1,1", "labels two rows"),
        ("1," * (MAX_PORTS + 2), "at most 512 ports"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_loss_tables(save, text, message):
    with pytest.raises(InputError, match=message):
        read_loss_table(save(text))
