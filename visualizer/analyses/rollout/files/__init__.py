"""Each module here defines some outputs of a rollout. They need no registration."""
