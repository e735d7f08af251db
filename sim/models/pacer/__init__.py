"""The ideal pacer, in real-valued cycles, and the audit of a real one against it."""
