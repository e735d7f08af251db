"""HPCC in a closed loop."""
