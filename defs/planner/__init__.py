"""What the topology planner is asked, and what it answers."""
