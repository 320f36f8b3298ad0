"""Segmenting a 3D scan."""
