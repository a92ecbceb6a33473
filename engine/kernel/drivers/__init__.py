"""What runs tasks and logic in turn, on a processor core or a GPU."""
