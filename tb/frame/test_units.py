import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightpace.defs import units
from lightpace.defs.errors import InputError

PARSERS = [unit.parse for unit in vars(units).values() if isinstance(unit, units.Unit)]


@pytest.mark.parametrize(
    ("parse", "spellings", "value"),
    [
        (
            units.parse_rate,
            ["10G", "10Gbps", "10 Gb/s", "10gbit", "10GbE", "1.25 GB/s", 1e10],
            1e10,
        ),
        (units.parse_rate, ["2.5 Gb/s", "2,5G", "2,500,000,000", "2.5e9", "2500 Mbit/s"], 2.5e9),
        (units.parse_time, ["25us", "25µs", "25 μs", "0.025ms", "25000ns", 25e-6], 25e-6),
        (units.parse_size, ["4KiB", "4096", "4096 B", "4.096kB", 4096], 4096),
        (units.parse_frequency, ["250MHz", "250M", "0.25 GHz"], 250e6),
        (units.parse_size, ["1MB", "1mb", "8Mbit", "1 000 000", "1.000.000 Bytes"], 10**6),
        (units.parse_frequency, ["5mHz", "0,005 Hz"], 5e-3),
        (units.parse_frequency, ["5mhz", "5 MHZ"], 5e6),
        (units.parse_time, ["5ms", "5MS", "5mS"], 5e-3),
        (units.parse_dbm, ["-10dBm", "−10 dBm", "100uW", "0.1 mW"], -10),
        (units.parse_dbm, ["0mW"], -math.inf),
        (units.parse_number, ["0.25", "25%", "0,25"], 0.25),
        (units.parse_integer, ["23", "0x17", "0b10111", 23.0], 23),
        (units.ANGLE.parse, ["150urad", "0.15 mrad"], 150e-6),
    ],
)
def test_usual_spellings_agree(parse, spellings, value):
    assert [parse(text) for text in spellings] == pytest.approx([value] * len(spellings))


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (units.parse_rate, "2,500G"),
        (units.parse_rate, "10 Gs"),
        (units.parse_rate, "nan"),
        (units.parse_rate, "1GB"),
        (units.parse_time, "25"),
        (units.parse_size, "1.5B"),
        (units.parse_size, "8Mb"),
        (units.parse_size, "64 kb"),
        (units.parse_size, "4Kib"),
        (units.parse_time, "5Ms"),
        (units.parse_dbm, "1MW"),
        (units.parse_integer, "1.5"),
        (units.parse_integer, True),
    ],
)
def test_doubtful_spellings_are_refused(parse, text):
    with pytest.raises(InputError, match=str(text)):
        parse(text)


@settings(max_examples=300)
@given(st.text("0123456789.,eE+-_ kMGµbBsiWdmx/%", max_size=12) | st.text(max_size=6))
def test_any_text_is_read_or_refused(text):
    for parse in PARSERS:
        try:
            assert not math.isnan(parse(text))
        except InputError as error:
            assert str(error)


@given(st.floats(1, 1e12))
def test_a_formatted_rate_reads_back(rate):
    assert units.parse_rate(units.format_rate(rate)) == pytest.approx(rate, rel=1e-5)
