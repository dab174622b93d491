"""Sparse depth to dense depth."""
