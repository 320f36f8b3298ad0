"""Scores and measurements of masks. Nothing here imports torch."""
