"""What each command prints, made from its tables."""
