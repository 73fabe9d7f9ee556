"""With `--python`, the env and the policies live in a host program under the user's interpreter."""
