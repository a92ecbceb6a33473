"""Sensitivities, periodic orbits, their continuation, and bifurcation diagrams."""
