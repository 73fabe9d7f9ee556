"""The Python interface. `visualizer` exports all of it."""
