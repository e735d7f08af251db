"""The REST service of an optical switch, and its client. They need the ``control`` extra."""
