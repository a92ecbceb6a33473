"""From a model and its values to a dataset."""
