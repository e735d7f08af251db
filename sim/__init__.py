"""Everything that stands in for hardware or for the world."""
