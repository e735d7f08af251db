"""What ``lightpace run``, ``sweep`` and ``compare`` do."""
