"""Cameras, views and the readers of each folder layout."""
