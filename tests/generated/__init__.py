"""Seeded models whose answers are known without Saltus.

A family is a function from a `Draw` to a `Case`: formulas in units near one, and their exact answer in NumPy.
`relations` rewrites a case in ways that must not change that answer, `judge` compares, and `soak` does it at length.
To add a family, write such a function and list it in `catalogue`.
"""
