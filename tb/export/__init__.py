"""Tests of what is exported, for every core."""
