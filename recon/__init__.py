"""Photographs to point clouds, and sparse LiDAR to dense depth."""
