"""Golden models of Swift: the paper's equations, and the same in the gateware's integers."""
