"""Scoring results as the benchmarks do. `job.evaluate` is the way in."""
