"""The ``lightpace`` command."""
