"""What is made from a fused cloud: meshes, other formats, a COLMAP model and the report."""
