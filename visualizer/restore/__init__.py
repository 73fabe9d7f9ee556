"""From a checkpoint's plain data to policies and envs. This is where stored code may run."""
