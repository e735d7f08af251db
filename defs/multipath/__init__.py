"""What the load balancer shares with its driver and its model."""
