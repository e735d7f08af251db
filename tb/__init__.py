"""Benches, proofs and tests. Not installed."""
