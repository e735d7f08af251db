# Made up for this example. Bytes, and the percentage of flows up to that size.
64 0
1000 30
8000 55
64000 75
512000 90
2000000 98
16000000 100
