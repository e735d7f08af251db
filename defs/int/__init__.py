"""In-band network telemetry: wire formats, settings and registers."""
