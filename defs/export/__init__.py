"""Settings of the Verilog wrapper."""
