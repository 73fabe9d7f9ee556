"""Our side of a host: the env, the policies and the functions that RLlib's own sampler plays."""
