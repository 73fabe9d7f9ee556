"""From what the user names to policy sources, an env and a lineup. Seats are assigned only here."""
