"""What every command prints."""

import pytest

from lightpace.cli.output import print_result
from tb.lib.command import lightpace


def test_an_empty_list_shows_as_a_dash(capsys):
    print_result({"failures": []}, as_json=False)
    assert capsys.readouterr().out == "failures  -\n"


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["pase"], "'pace'"),
        (["generate", "paser", "-o", "x"], "'pacer'"),
        (["bench", "pace"], "'pacer'"),
    ],
)
def test_a_misspelt_name_gets_a_suggestion(arguments, hint):
    done = lightpace(*arguments)
    assert (done.status, done.stdout) == (2, "") and f"did you mean {hint}" in done.stderr
