"""Measuring how much friction a motion demands."""
