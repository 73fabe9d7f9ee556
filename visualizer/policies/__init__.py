"""Policies that know nothing of checkpoints or Ray versions."""
