"""A rollout plays episodes, and writes their tables, videos and recordings."""
