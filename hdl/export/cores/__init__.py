"""One module for each exported core, named after it, each with a ``CORE``."""
