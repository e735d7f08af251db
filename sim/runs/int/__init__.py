"""Frames through the INT roles: from captures, or made up."""
