"""Training the stereo networks."""
