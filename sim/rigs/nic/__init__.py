"""Generated NICs around a generated switch port."""
