"""The pacer's settings, commands and registers."""
