"""Traffic matrices as people save them, and plan files."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightpace.defs.errors import InputError
from lightpace.defs.planner.plan import Cabling, Plan
from lightpace.files.plans import read_plan, write_plan
from lightpace.files.traffic import read_traffic
from tb.planner.rig import few_examples

VERSION_1 = {
    "format_version": 1,
    "cabling": {"nodes": 2, "switches": 1, "width": 1, "circulators": False},
    "blocks": ["a", "b"],
    "switches": [
        {"circuits": [{"source_port": 1, "target_port": 2}, {"source_port": 2, "target_port": 1}]}
    ],
}
many = settings(few_examples, max_examples=150)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("planner") / "file"

    def save(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "source,target,rate\na,b,2.5\nb,a,4\n",
        "To;From;Demand (Mb/s)\nb;a;2500\nA;B;4000\n",
        "SRC,DST,GBPS\na,b,2.5\nb,a,4\na,a,9\n",
        "src,dst,rate_mbps\na,b,2.5e3\nb,a,4G\n",
        "src,dst,GB/s\na,b,0.3125\nb,a,0.5\n",
        "# unit: b/s\n0,2500000000\n4000000000,0\n",
        ",b,a\na,2.5,\nb,,4\n",
        ",a,b\na,,2.5\nb,4,\n",
        "from/to,b,a\na,2.5,-\nb,-,4\n",
        "Tb/s,a,b\na,0,0.0025\nb,0.004,0\n",
        "a,b\n0,2.5\n4,0\n",
        ",0,1\n0,0,2.5\n1,4,0\n",
        ",2.5\n4,\n",
        "Monday\n0;2,5\n4;0\n",
        ",a,b,Grand Total\na,,2.5,2.5\nb,4,,4\nGrand Total,4,2.5,6.5\n",
        "0 2.5\n4 0\n",
        "Mbit/sec,a,b\na,0,2500\nb,4000,0\n",
        "Week 12 Mbit,a,b\na,0,2500\nb,4000,0\n",
        "GBytes/s,a,b\na,0,0.3125\nb,0.5,0\n",
        "src,dst,rate,unit\na,b,2500,Mb/s\nb,a,4,\n",
        "# Gbps, over links of 1.6 Tb/s\nsrc,dst,rate,limit (Tb/s)\na,b,2.5,1\nb,a,4,1\n",
        "# From a log in kb/s\nsrc,dst,rate\na,b,2.5G\nb,a,4G\n",
        "src,dst,rate\na,caf\u00e9,2.5\ncafe\u0301,\uff41,4\n",
    ],
)
def test_one_matrix_in_many_forms(saved, text):
    assert read_traffic(saved(text)).rates_bps.tolist() == [[0, 2.5e9], [4e9, 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("src,dst,rate\na,b,1\nA,B,2\n", "line 3: 'a' to 'b' is listed twice"),
        ("src,dst,rate\na,b,-1\n", "line 2, column 'rate'"),
        ("src,dst,rate\na,b,nan\n", "line 2, column 'rate'"),
        ("src,dst,rate\na,b,4e11\n", "plain numbers are in Gb/s"),
        ("src,dst,rate\na,b,\n", "the cell is empty"),
        ("# Mb/s from each row\n0,1\n2,0\n", "line 1 speaks of Mb/s.*# unit: Mb/s"),
        ("Traffic in Tbps\nsrc,dst,rate\na,b,1\n", "line 1 speaks of Tbps"),
        ("0;42.000\n500;0\n", "ambiguous"),
        ("x,a,b\na,0,1\nb,1,0\nSum,1,1\n", "take out 'Sum'"),
        ("src,dst,rate\na,,1\n", "line 2, column 'dst'"),
        ("src,dst,rate\na,a,1\n", "no traffic"),
        ("# format: 2\nsrc,dst,rate\na,b,1\n", "reads 1"),
        ("0,1,2\n3,0,4\n", "square"),
        ("0,1\n2,0\n3,4\n", "square"),
        ("0,1,2\n3,0\n4,5,0\n", "line 2"),
        ("x,a,b\na,0,1\nc,1,0\n", "once on each edge"),
        (",1,2\n1,,5\n2,5,\n", "names or rates"),
        ("src,dst,rate\n" + "".join(f"a,b{n},1\n" for n in range(136)), "limit is 136"),
    ],
    ids="{!s:.30}".format,
)
def test_a_bad_matrix_is_refused_by_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_traffic(saved(text))


@many
@given(
    st.integers(2, 12),
    st.sampled_from(["pairs", "named", "bare"]),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(0, 999),
)
def test_any_matrix_reads_back(saved, blocks, form, comma, end, encoding, seed):
    random, names = np.random.default_rng(seed), [f"bü{n}" for n in range(1, blocks + 1)]
    gbps = random.integers(1, 10**6, (blocks, blocks)) / 4 * (1 - np.eye(blocks))
    if form == "pairs":
        rows = [[names[a], names[b], rate] for (a, b), rate in np.ndenumerate(gbps)]
        rows = [["src", "dst", "gbps"], *(rows[n] for n in random.permutation(len(rows)))]
    elif form == "named":
        rows = [["", *names], *([names[n], *gbps[n]] for n in random.permutation(blocks))]
    else:
        rows = gbps
    text = end.join(comma.join(map(str, row)) for row in rows)
    traffic = read_traffic(saved(text.replace(".", ",") if comma == ";" else text, encoding))
    assert (traffic.rates_bps == gbps * 1e9).all()
    assert form == "bare" or traffic.names == names


_CELLS = ["", "0", "1", "2.5", "-", "a", "b", "src", "dst", "rate", "1e999", "e", '"', "4G", "é"]


@many
@given(st.lists(st.lists(st.sampled_from(_CELLS), max_size=4), max_size=5))
def test_any_table_gives_a_sound_matrix_or_an_input_error(saved, rows):
    with suppress(InputError):
        rates = read_traffic(saved("\n".join(map(",".join, rows)))).rates_bps
        assert np.isfinite(rates).all()
        assert rates.min() == 0 < rates.max()


def test_the_first_plan_format_reads_and_is_still_what_is_written(saved):
    plan, blocks = read_plan(path := saved(json.dumps(VERSION_1), "utf-16"))
    assert plan == Plan(Cabling(nodes=2, switches=1, width=1), ({1: 2, 2: 1},))
    write_plan(path, plan, blocks=blocks)
    assert json.loads(path.read_text()) == VERSION_1


def places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield value, key
        if isinstance(member, dict | list):
            yield from places(member)


@many
@given(st.integers(0, 99), st.sampled_from([None, 0, -1, 3, 10**30, 1.5, "x", [], {}, [[]]]))
def test_a_plan_with_any_value_replaced_is_refused_or_still_sound(saved, place, value):
    document = json.loads(json.dumps(VERSION_1))
    holder, key = (found := list(places(document)))[place % len(found)]
    holder[key] = value
    with suppress(InputError):
        plan, _ = read_plan(saved(json.dumps(document)))
        assert plan.maps in (({1: 2, 2: 1},), ({},))
        assert 2 <= plan.cabling.ports <= 136
