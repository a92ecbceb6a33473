"""An ensemble set against theory: the homogenization, a basin map and a friction-margin map."""
