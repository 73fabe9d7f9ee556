"""Turn what the user names into policy sources, an env and a lineup. Only this assigns seats."""
