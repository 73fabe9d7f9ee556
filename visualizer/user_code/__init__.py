"""Import the user's modules, and run their training scripts under guard."""
