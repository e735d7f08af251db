"""Formal proofs: by SymbiYosys on Amaranth source, and by ABC on the exported Verilog."""
