"""The failure controller of a hybrid fabric. It sees drivers and values, never a simulation."""
