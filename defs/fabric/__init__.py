"""Settings and limits of the fabric simulator."""
