import gc

from hypothesis import settings

# The same examples on every run, and no limit on time: a busy machine must not fail a test.
settings.register_profile("lightpace", derandomize=True, deadline=None, database=None)
settings.load_profile("lightpace")

# With Numba and the gateware loaded, collecting after every 700 objects slows all else.
gc.set_threshold(100_000)
