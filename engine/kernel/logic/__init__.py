"""Scalar decisions about one member. They know no model, and are compiled once."""
