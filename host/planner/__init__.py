"""Plans the circuits of optical switches: for a job, a torus or a traffic matrix.

Nodes count from 0 and ports from 1. ``links[a, b]`` is symmetric: the links between two nodes.
"""
