"""The generated load balancer beside its model."""
