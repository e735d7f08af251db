"""What the optical switch controller, its models and its driver agree on."""
