"""Gymnasium's spaces, and their values in batches."""
