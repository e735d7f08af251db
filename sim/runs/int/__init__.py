"""What ``lightpace int`` does."""
