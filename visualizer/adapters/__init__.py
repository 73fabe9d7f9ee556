"""Envs of any kind as a `BatchEnv`."""
