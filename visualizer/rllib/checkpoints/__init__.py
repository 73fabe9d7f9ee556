"""Find a run's checkpoints and read their files as plain data. No stored code is run."""
