import re
from pathlib import Path


def test_every_cocotb_case_has_a_timeout():
    cases = [
        (path.name, arguments)
        for path in Path(__file__).parents[1].glob("*/bench_*.py")
        for arguments in re.findall(r"^@cocotb\.test(.*)", path.read_text(), re.M)
    ]
    assert cases and [case for case in cases if "timeout" not in case[1].lower()] == []
