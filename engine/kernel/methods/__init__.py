"""Ways to take one step. Nothing outside this folder knows a stage number."""
