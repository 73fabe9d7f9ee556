"""How much each agent contributes."""
