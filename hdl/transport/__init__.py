"""A reliable transport after OCP Falcon; ``core`` shows how the stages join."""
