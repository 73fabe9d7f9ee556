"""The save directory, run.json and the tables."""
