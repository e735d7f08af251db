"""Building blocks that the cores share."""
