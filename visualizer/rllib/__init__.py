"""All that knows RLlib: from the files of a checkpoint to its policies and its env."""
