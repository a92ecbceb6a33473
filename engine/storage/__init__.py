"""Results on disk, and the data in them that makes a run repeatable."""
