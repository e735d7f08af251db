"""The driver and the calibration of the optical switch controller."""
