"""What the lossless port shares with its driver and its models."""
