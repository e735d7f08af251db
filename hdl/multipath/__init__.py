"""Load balancing at the edge: a path, and so a label, for each packet."""
