"""Saltus: batch Monte Carlo for hybrid dynamical systems."""

import lazy_loader

__version__ = "0.3.0"

# __init__.pyi lists the names. Each is loaded on first use, so that the command line answers before SymPy is imported.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
