"""A model, its values and its settings, checked and ready to run any range of members."""
