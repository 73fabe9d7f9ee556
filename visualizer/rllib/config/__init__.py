"""A run's config: what a replay reads of it, and which of its keys are refused."""
