"""Cores wired into closed loops, which commands, benchmarks and tests share."""
