"""Plug-ins for FPGA NIC shells: the inline pacer and INT source on transmit, the sink on receive.

A plug-in is the three cores as ``generate`` always writes them, a *port* module that wires them
together, and the shell's own top level, which has one such module for each of its interfaces.
"""
