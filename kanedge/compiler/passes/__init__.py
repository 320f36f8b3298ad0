"""Rewrites of a float graph."""
