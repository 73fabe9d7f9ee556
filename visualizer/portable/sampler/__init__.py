"""Play with RLlib's own sampler, for `verify` and for `--python`."""
