"""Turn an episode's frames into a video, with a panel of returns beside them."""
