"""From SymPy expressions to vector machine code."""
