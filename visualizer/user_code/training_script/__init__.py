"""Run a training script as far as its registrations, without its side effects.

This guards against accidents, such as a script that begins by deleting its results. It is no
sandbox: the script's code runs with the user's rights.
"""
