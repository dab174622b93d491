"""Training the second pass."""
