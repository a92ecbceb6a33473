"""What a model is: SymPy expressions, checked when they are put together."""
