"""What ``lightpace topology`` does, from files to files."""
