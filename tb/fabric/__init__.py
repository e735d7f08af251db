"""Tests of the fabric simulator, its files and its loss recovery."""
