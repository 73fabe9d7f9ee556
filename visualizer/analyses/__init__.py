"""Each analysis is conditions, played by the one scheduler, and a pure reduction."""
