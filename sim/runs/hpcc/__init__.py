"""HPCC as a rule for ``generate`` and ``run``."""
