"""Training depth completion: simulated scanners, real frames, the loss and the job."""
