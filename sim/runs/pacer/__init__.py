"""Captures and benchmarks through the pacer."""
