"""That the commit queue's proof holds, and can fail. ``make signoff`` has the sender's too."""

import pytest

from tb.lib.proofs.checker import Method, check
from tb.transport.proof_completions import VouchesOnlyForWrites


@pytest.mark.slow
@pytest.mark.parametrize(("is_wrong", "problems"), [(False, 0), (True, 2)])
def test_a_failed_write_is_blamed_on_its_own_message(is_wrong, problems):
    found = check("VouchesOnlyForWrites", VouchesOnlyForWrites(blames_the_first=is_wrong), Method())
    assert sum(map(bool, (found["claims"] | found["covers"]).values())) == problems
