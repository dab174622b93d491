"""The example scene, reconstructed and scored against its exact truth."""
