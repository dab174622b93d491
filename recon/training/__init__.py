"""Generated scenes, data sets, losses and the training loop."""
