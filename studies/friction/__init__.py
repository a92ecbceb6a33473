"""How much friction a motion or a gait has to spare, and a gait's portrait."""
