"""Settings of a training job on a hybrid fabric, and of its failure controller."""
