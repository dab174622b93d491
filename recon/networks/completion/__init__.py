"""Depth completion: the hosts, Depth Feature Upsampling (DFU) and the heads."""
