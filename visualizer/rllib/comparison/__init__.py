"""Compare our env and our policies with RLlib's own sampler, for `verify` and the self-check."""
