"""Derivatives through events, as larger models that the ordinary engine runs."""
