"""Depth maps to one point cloud: filtering, consistency and merging."""
