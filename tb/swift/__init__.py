"""Tests and benches of congestion control."""
