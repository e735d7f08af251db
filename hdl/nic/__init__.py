"""The cores wired together."""
