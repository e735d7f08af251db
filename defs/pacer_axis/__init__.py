"""The inline pacer's settings and registers, and the hash that numbers flows by their headers."""
