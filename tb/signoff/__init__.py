"""``make signoff``: proofs, coverage and mutation, with figures in ``docs/verification.md``."""
