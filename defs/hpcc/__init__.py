"""HPCC's settings, records and telemetry."""
