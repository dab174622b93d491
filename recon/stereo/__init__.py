"""Two-view stereo: from a pair of images to disparity, depth and a cloud."""
