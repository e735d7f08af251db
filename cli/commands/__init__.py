"""One thin module for each command, named after it, each with a Typer ``app``."""
