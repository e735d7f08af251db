"""The INT roles under traffic."""
