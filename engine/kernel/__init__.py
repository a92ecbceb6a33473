"""The integrator: steps, guard scans and instants, and the drivers that schedule them."""
