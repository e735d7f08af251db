"""What each command does: files, golden models and Verilog brought together."""
