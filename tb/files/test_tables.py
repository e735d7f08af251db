import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightpace.defs.errors import InputError
from lightpace.files.table_writer import TableWriter
from lightpace.files.tables import Column, open_grid, open_table
from lightpace.files.text import MAX_LINE_CHARS, read_text

COLUMNS = [Column("port"), Column("loss_db", aliases=("loss",)), Column("note", required=False)]
CLEAN = "port,loss_db,note\n1,1.5,café\n2,-0.25,\n"
ROWS = [(1, 1.5, "café"), (2, -0.25, "")]


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def read(path, **limits):
    with open_table(path, COLUMNS, **limits) as table:
        return [(row.integer("port", 1), row.number("loss_db"), row.text("note")) for row in table]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings_and_line_ends(save, encoding, newline):
    path = save(CLEAN.replace("\n", newline).encode(encoding))
    assert read(path) == ROWS
    assert read_text(path) == CLEAN


@given(
    st.text("ab1 ,;#éµüÅß€“\u2013\u00a0", max_size=20),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]),
)
def test_short_and_odd_text_is_decoded(tmp_path_factory, text, encoding):
    text = f"a,{' '.join(text)}\n"
    (path := tmp_path_factory.getbasetemp() / "short.txt").write_bytes(text.encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "cp1252"])
def test_an_accent_far_down_a_file(save, encoding, newline):
    text = ("x" * 999 + "\n") * 1040 + ("é" * 999 + "\n") * 20
    assert read_text(save(text.replace("\n", newline).encode(encoding))) == text


@pytest.mark.parametrize(
    "text",
    [
        "port;loss_db;note\n1;1,5;café\n2;-0,25;\n",
        "port\tloss_db\tnote\n1\t1,5\tcafé\n2\t\u22120,25",
        "sep=|\nport|loss_db|note\n1|1.5|café\n2|-.25|\n\x1a",
        "port  loss_db  note\n1     1.5      café\n2     -0.25\n",
        ' Note , Loss (dB) , PORT\n "café", 1.5 , 1.0\n,-2.5E-01,2\n',
        "Port loss,,\nport\n,,\n\nport,loss,note,,\n1,1.5,café,,\n,,\n# later\n2,-0.25\n\n",
        '"port","loss_db","note"\n"1","1,5","café"\n"2","-0,25",""\n',
        "# port,loss_db,note\n1,1.5,café\n2,-0.25,\n",
        '# loss_db,port\n# an "open quote\n' + CLEAN,
        ",port,loss_db,note\n0,1,1.5,café\n\ufeff,port,loss_db,note\n1,2,-0.25,\n",
        "```csv\nport,loss_db,note\n\uff11,\uff11\uff0e\uff15,café\n2,-0.25,\n```\n",
        "#,port,loss_db,note\n0,1,1.5,café\n1,2,-0.25,\n",
    ],
)
def test_dialects_read_like_the_clean_file(save, text):
    assert read(save(text)) == ROWS


@pytest.mark.parametrize(
    ("rows", "losses"),
    [
        ("1;1,234", [1.234]),
        ("1;1.234", [1.234]),
        ("1;1.234\n2;0,5", [1234, 0.5]),
        ("1;1,234\n2;0.5", [1234, 0.5]),
        ("1;1.234.567,5\n2;1\u202f234,5\n3;1'234", [1234567.5, 1234.5, 1234]),
    ],
)
def test_grouped_digits_follow_the_files_decimal_mark(save, rows, losses):
    assert [loss for _, loss, _ in read(save("port;loss\n" + rows))] == losses


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1,2\n", "no header.*port, loss_db"),
        ("title\nport,los\n", "line 2: no column 'loss_db' among port, los"),
        ("port,loss,Port\n", "columns 1 and 3 both give 'port'"),
        ("port,Loss\n\n1,x\n", "t.csv, line 3, column 'Loss': 'x' is not a number"),
        ('port,loss,note\n1,1,"a\nb"\n2,nan\n', "line 4.*not a finite number"),
        ("port,loss\n1,1e999\n", "not a finite number"),
        ("port,loss\n1\n", "line 2, column 'loss': the cell is empty"),
        ("port,loss\n1.5,1\n", "not a whole number"),
        ("port,loss\n1e999999999,1\n", "not a whole number"),
        ("port,loss\n0,1\n", "below the minimum of 1"),
        ("port,loss\n#N/A,1\n", "'#N/A' is not a whole number"),
        ("port,loss\n1,1,5\n", "line 2: 3 cells under 2 headings"),
        ('port,loss\n1,"1,234"\n', "ambiguous: write 1234 or 1.2340"),
        ("port;loss\n1.000;1\n", "ambiguous"),
        ('port,loss,note\n1,1,"open\n2,2,\n', "line 2: a quote is never closed"),
        ("note,port,loss\na,1,1\nTotal,1,1\n", "line 3: 'Total' marks a row of totals"),
        ("port;loss;note\n1;1;\n1;1;SUM:\n", "line 3: 'SUM:' marks a row of totals"),
        (b"PK\x03\x04rest", "workbook"),
        (b"\x00\x00\x01\x02\x00\x00", "binary data"),
        (CLEAN.encode("utf-16")[:-1], "cut-off UTF-16"),
    ],
)
def test_errors_name_the_place_and_the_cause(save, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content))


def test_limits(save, tmp_path):
    assert read(save(CLEAN), max_rows=2) == ROWS
    with pytest.raises(InputError, match="line 3: more than the limit of 1 rows"):
        read(save(CLEAN), max_rows=1)
    with pytest.raises(InputError, match="limit of 10 bytes"):
        read(save(CLEAN), max_bytes=10)
    with pytest.raises(InputError, match="line 1: longer than"):
        read(save("x" * 2 * MAX_LINE_CHARS))
    with pytest.raises(InputError, match="cannot be read"):
        read(tmp_path / "absent.csv")


def test_rows_beyond_the_sample_keep_their_line_numbers(save):
    with open_table(save("port,loss\n" + "1,2\n" * 3000), COLUMNS) as table:
        assert [row.line for row in table] == list(range(2, 3002))


def test_comments_survive_a_spreadsheet(save):
    text = '# Format: 2;;\n"# serial = a;b";;\nport;loss\n# die: 7\n1;2\n# end\n'
    with open_table(save(text), COLUMNS) as table:
        assert [table.note(key) for key in ("format", "serial", "die", "x")] == [
            *("2", "a;b", "7", None)
        ]
        assert not table.has("note")
        list(table)
        assert table.comments[-1] == "end"


@pytest.mark.parametrize(
    "text",
    [
        "0,1.5\n20,0\n",
        "0, 1.5\n20, 0\n",
        "Demand, in bytes;\n\n0;1,5\n20;0\n",
        "# demand\n0\t1,5\n20\t0\n",
        "Demand in bytes\n 0  1.5\n20  0\n",
        "sep=;\n0;1.5\n20;0\n",
    ],
)
def test_grids(save, text):
    with open_grid(save(text)) as grid:
        assert [[row.number(i) for i in range(len(row.cells))] for row in grid] == [
            *([0, 1.5], [20, 0])
        ]


def test_writer_disarms_formulas_and_leaves_numbers():
    out = io.StringIO()
    writer = TableWriter(out, ["=a", "b"], comments=["format: 1", "x,=1"])
    writer.write_all([["=1+1", -2], ["-1.5", None], ["@x", np.float64(0.1)]])
    assert out.getvalue() == "# format: 1\n\"# x,=1\"\n'=a,b\n'=1+1,-2\n-1.5,\n'@x,0.1\n"


@given(
    st.lists(
        st.tuples(
            st.text("ab1 ,;\"'#=-+@\n\té").map(str.strip),
            st.integers(1, 2**70),
            st.floats(allow_nan=False, allow_infinity=False),
        )
    )
)
def test_what_is_written_reads_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        TableWriter(file, ["note", "port", "loss_db"]).write_all(rows)
    assert read(path) == [(port, loss, note) for note, port, loss in rows]
