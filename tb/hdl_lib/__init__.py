"""Tests of the shared gateware."""
