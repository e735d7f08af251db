"""A lossless output port, and the parts of priority flow control (PFC)."""
