"""What varies across an ensemble, and how each member gets its share."""
