"""A training job on a hybrid fabric, with the optical switch and the controller in the loop."""
