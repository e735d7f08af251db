"""What ``lightpace pace`` does."""
