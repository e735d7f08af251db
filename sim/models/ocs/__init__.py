"""Golden models of the mirror servo, in integers and in floating point."""
