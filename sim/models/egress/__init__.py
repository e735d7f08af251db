"""Golden models of the lossless port."""
