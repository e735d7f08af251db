"""Software that would run beside real hardware."""
