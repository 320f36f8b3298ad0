"""Outlining the lesion in a box."""
