"""Basins of attraction: finding the attractors, following members to them, and measuring the basins."""
