"""The mirror controller on its plant."""
