"""What analyses draw with: video, charts, the player and short tables. It needs no env or Ray."""
