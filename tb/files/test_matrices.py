"""Matrices of traffic and of losses, with their columns as people arrange them."""

import math

import pytest

from lightpace.defs.errors import InputError
from lightpace.files.loss_table import read_loss_table
from lightpace.files.traffic import read_traffic


@pytest.fixture
def save(tmp_path):
    def write(text):
        (tmp_path / "m.csv").write_text(text.replace("/", "\n"))
        return tmp_path / "m.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "block,a,b,remarks/a,0,2.5,busy at 9 and 17/b,4,0,",
        "block,a,b,remarks/a,0,2.5,/b,4,0,",
        "block,a,b,remarks/a,0,2.5,3 racks/b,4,0,new",
        "note,block,a,b/new,a,0,2.5/old,b,4,0",
        "block,b,note,a/a,2.5,new,/b,,old,4",
        "b,a,block/2.5,0,a/0,4,b",
        "b,a,/2.5,0,a/0,4,b",
        "2,block,1/2.5,1,0/0,2,4",
        ",1,2,note/1,0,2.5,new/2,4,0,old",
        "a,b,note/0,2.5,new/4,0,",
        "0,2.5,new/4,0",
        ",src,dst,demand,remarks/0,a,b,2.5,new/1,b,a,4,",
    ],
)
def test_traffic_reads_with_remarks_and_in_any_column_order(save, text):
    assert read_traffic(save(text)).rates_bps.tolist() == [[0, 2.5e9], [4e9, 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("block,a,b,c/a,0,1,2/b,1,0,2", "column 4.*take out 'c'"),
        ("b,a,block/x,0,a/0,4,b", "line 2, column 1: 'x'"),
        ("a,b,block/0,1,b/1,0,c", "once on each edge"),
    ],
)
def test_no_traffic_is_dropped_as_a_remark(save, text, cause):
    with pytest.raises(InputError, match=cause):
        read_traffic(save(text))


@pytest.mark.parametrize(
    "text",
    ["in,1,2,note/1,0.5,dark,dusty/2,1.5,dark,", "2,1,in/dark,0.5,1/,1.5,2", "0.5,dark,x/1.5,dark"],
)
def test_losses_read_likewise(save, text):
    dark = {(1, 2): math.inf, (2, 2): math.inf}
    assert read_loss_table(save(text)) == {(1, 1): 0.5, (2, 1): 1.5} | dark
