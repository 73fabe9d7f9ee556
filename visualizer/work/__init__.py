"""Work is a list of fixed chunks of episodes, played here or on Ray with the same result."""
