"""Vector arithmetic on a pack of lanes, traced into machine code for each mode."""
