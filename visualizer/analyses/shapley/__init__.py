"""Shapley and Banzhaf values measure each agent's contribution."""
