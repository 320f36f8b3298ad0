"""Segmenting whole images, and measuring severity."""
