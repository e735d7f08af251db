"""What congestion control's gateware, models and software agree on."""
