"""HPCC (Li et al., SIGCOMM 2019): its equations, and the same in the gateware's integers."""
