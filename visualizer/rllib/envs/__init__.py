"""Find the env that a run was trained on, and set it up as RLlib did."""
