"""An optical link as a budget sees it, and the limits of standard transceivers."""
