"""The pacer inline on AXI-Stream: a shared frame buffer around the descriptor pacer."""
