"""The descriptor pacer. ``core`` shows how the stages fit together."""
