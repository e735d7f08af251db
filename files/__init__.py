"""Every file reader, and writers whose output appears whole or not at all."""
