"""The published stereo networks, plain and cascaded."""
