"""Traffic through the pacer, as Verilog and as golden model."""
