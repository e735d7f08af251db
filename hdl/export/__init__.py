"""Turns a core into Verilog, its companion files and synthesis figures."""
