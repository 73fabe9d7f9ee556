"""Make, seed, reset and draw one copy of the user's env. Our loop and the host both use this."""
