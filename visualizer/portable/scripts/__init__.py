"""Run a training script as far as its registrations, without its side effects."""
