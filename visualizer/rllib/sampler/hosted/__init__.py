"""`--python`: the env and the policies live in a program under the user's own interpreter."""
