"""The optical switch in closed loop: what the `ocs` commands do."""
