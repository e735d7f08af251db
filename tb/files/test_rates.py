from ipaddress import ip_address

import pytest

from lightpace.defs.errors import InputError
from lightpace.files.captures.flows import FlowKey
from lightpace.files.rates import read_rates
from tb.lib.data import EXAMPLES


def ip(text):
    return ip_address(text).packed


FLOWS = [
    FlowKey(ip("10.0.0.1"), ip("10.0.0.2"), 6, 80, 5000),
    FlowKey(ip("10.0.1.2"), ip("10.0.0.1"), 17, 5000, 80),
    FlowKey(ip("fd00::1"), ip("fd00::2"), 6, 80, 443),
    FlowKey(bytes.fromhex("02000000000a"), b"\xff" * 6, 0x0806),
]


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "rates.csv").write_text(text, encoding="utf-8")
        return read_rates(tmp_path / "rates.csv")

    return read_text


def rates(table):
    return [table.pacing_for(number, key).rate_bps for number, key in enumerate(FLOWS)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("flow,rate\n0,1M\n3,2.5 Gb/s", [1e6, None, None, 2.5e9]),
        ("Flow ID;Rate\n1;2,5G\n2;1.500M", [None, 2.5e9, 1.5e9, None]),
        ("flow,Rate (Mb/s)\n0,5\n1,1G", [5e6, 1e9, None, None]),
        ("flow,Rate (MB/s)\n0,5", [40e6, None, None, None]),
        ("flow,rate_gbps\n0,5", [5e9, None, None, None]),
        ("flow,rate\nTCP 10.0.0.1:80->10.0.0.2:5000,1", [1, None, None, None]),
        ("Source IP,dport,rate\n10.0.0.0/16,,1\n*,443,2", [1, 1, 2, None]),
        ("src,rate\nFD00:0::1,1\n02-00-00-00-00-0A,2\n0.0.0.0/0,3", [3, 3, 1, 2]),
        ("proto,rate\nTCP,1\n17,2\n0x0806,3", [1, 2, 1, 3]),
        ("proto,rate\narp,1\nip-17,2\nllc,3", [None, 2, None, 1]),
        ("dst,sport,rate\n10.0.0.2,80.0,1\n10.0.0.1,80,2", [1, None, None, None]),
    ],
)
def test_selection(read, text, expected):
    assert rates(read(text)) == expected


def test_every_printed_name_selects_its_flow(read):
    rows = "".join(f"{key.name},{number + 1}\n" for number, key in enumerate(FLOWS))
    assert rates(read("flow,rate\n" + rows)) == [1, 2, 3, 4]


def test_the_most_specific_row_wins_in_any_order(read):
    rows = [",,,1", ",10.0.0.0/8,,2", ",10.0.1.0/24,,3", ",,tcp,4", ",::/0,tcp,5", "0,,,6"]
    for ordered in (rows, rows[::-1]):
        assert rates(read("flow,src,protocol,rate\n" + "\n".join(ordered))) == [6, 3, 5, 1]


def test_of_equally_specific_rows_the_first_wins(read):
    assert rates(read("protocol,src_port,rate\n,80,1\ntcp,,2"))[0] == 1


def test_rows_that_select_nothing_and_ignored_columns_are_reported(read):
    table = read("flow,dst_port,rate,vlan\n0,,1\n,5000,2\n9,,3\n,22,4\n0,,1")
    rates(table)
    assert [(r.line, r.selector) for r in table.unmatched()] == [(4, "flow 9"), (5, "dst_port 22")]
    assert table.ignored_columns == ["vlan"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flow,rate\n0,fast", "line 2, column 'rate': 'fast' is not a rate"),
        ("flow,rate\n0,-1G", "negative"),
        ("flow,rate\n0,", "it gives no rate"),
        ("flow,rate\n0,1G\n0,2G", "line 3: line 2 gives the same flows another rate"),
        ("flow,rate\nvideo,1G", "a flow's number, or its name"),
        ("src,rate\n10.0.0.256,1G", "not an IP address"),
        ("dport,rate\n65536,1G", "column 'dport': 65536 is above"),
        ("proto,rate\ntpc,1G", "did you mean 'tcp'"),
        ("src,dst_prt,rate\n10.0.0.1,80,1G", "did you mean 'dst_port'"),
        ("who,rate\nx,1G", "no column selects flows"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_example():
    table = read_rates(EXAMPLES / "rates.csv")
    assert rates(table) == [5e6, None, 2e6, None]


def test_each_value_comes_from_the_most_specific_row_that_gives_it(read):
    table = read("flow,proto,rate,Prio,weight\n,tcp,1G,2,\n0,,,,5\n0,,,7,\n2,,3G,,\n")
    given = [table.pacing_for(number, key) for number, key in enumerate(FLOWS)]
    assert given[:3] == [(1e9, 7, 5), (None, None, None), (3e9, 2, None)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("flow,priority\n0,8", "8 is above the maximum of 7"),
        ("flow,weight\n0,0", "0 is below the minimum of 1"),
        ("flow,weight\n0,2\n0,3", "line 2 gives the same flows another weight"),
        ("flow,rate,priorty\n0,1G,3", "did you mean 'priority'"),
        ("flow,rate,weight\n0,,", "it gives no rate, priority or weight"),
        ("flow,note\n0,x", "no column says how to pace"),
    ],
)
def test_bad_priorities_and_weights_are_named(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)
