"""P4.org INT v2.1 source, transit and sink."""
