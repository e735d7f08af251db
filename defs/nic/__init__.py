"""The NIC's settings and registers, and those that it gives its parts."""
