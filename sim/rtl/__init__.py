"""Generated Verilog, compiled by Verilator and driven from NumPy and Numba."""
