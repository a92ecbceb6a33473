"""Long runs: chunks on threads or a cluster, parts that survive a kill, shards, and summaries."""
