"""Plays episodes in fixed chunks, here or on Ray with the same result, and journals them."""
