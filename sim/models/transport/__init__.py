"""The transport's golden model: packets and placement, around ``recovery``."""
