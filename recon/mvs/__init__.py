"""Photographs with cameras to depth maps and a point cloud."""
