"""How much friction a motion demands, and how much it has to spare."""
