"""From a run's files to plain data: locate, select, read, unpickle. No stored code is run."""
