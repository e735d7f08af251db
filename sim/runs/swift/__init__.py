"""Congestion control events through the models and the generated Verilog."""
