"""Congestion control: a state table with its interlock, and Swift as the rule that it feeds."""
