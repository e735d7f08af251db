"""Golden models, written from the specification or the physics."""
