"""Optimal control through resets, by the hybrid maximum principle. docs/optimal-control.md gives the equations."""
