"""What hardware and software agree on. Standard library only."""
