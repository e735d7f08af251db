"""Rules to compare Swift with. They borrow its parameters for window limits and timeouts."""
