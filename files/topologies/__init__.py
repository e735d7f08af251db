"""Topology files of HPCC and htsim."""
