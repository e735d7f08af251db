"""One module for each ``lightpace bench`` name, each with a ``measure`` function."""
