"""A deterministic packet-level simulator of hosts, switches and links."""
