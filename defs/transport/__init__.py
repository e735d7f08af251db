"""What the transport core, its driver and its golden model agree on."""
