"""The optical plant: converter chips, mirrors and beams."""
