"""From a model to another model."""
