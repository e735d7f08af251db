"""The generated egress port among simulated neighbours."""
