"""Every core at the ends of its settings: ``python -m tb.extremes``."""
