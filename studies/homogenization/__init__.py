"""First-order sensitivity through simultaneous impacts. docs/homogenization.md gives the theory."""
