"""The shipped multi-view network."""
