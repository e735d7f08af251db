"""The optical switch controller: steers, locks and holds MEMS mirrors through SPI converters."""
