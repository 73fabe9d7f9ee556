"""A rollout in which a person plays a seat, on a page that this process serves."""
