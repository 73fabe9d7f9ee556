"""The parts of charts. They do not use pyplot, so they need no display."""
