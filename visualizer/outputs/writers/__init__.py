"""One module for each kind of `Output`."""
