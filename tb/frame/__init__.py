"""Tests of units, settings, output and the command."""
