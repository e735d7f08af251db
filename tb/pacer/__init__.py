"""Tests of the pacer."""
