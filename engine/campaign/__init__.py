"""From an ensemble to a result: chunks on threads or a cluster, parts that survive a kill, summaries and replays."""
