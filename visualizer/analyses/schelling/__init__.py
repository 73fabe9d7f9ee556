"""A Schelling diagram shows what cooperating and defecting pay."""
