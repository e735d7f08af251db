"""The event loop and all that it calls: plain functions over the tables of ``state``.

Nothing here allocates or raises. The loop returns to Python when a table needs to grow.
"""
