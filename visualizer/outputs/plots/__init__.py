"""Charts. They use no pyplot, so they need no display and leave a notebook's figures alone."""
