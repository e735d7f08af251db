"""What the benches and tests share."""
