"""`verify` compares our actions with those of RLlib's own sampler."""
