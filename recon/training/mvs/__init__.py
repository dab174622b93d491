"""Training the multi-view networks."""
