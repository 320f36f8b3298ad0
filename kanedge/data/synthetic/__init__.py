"""Synthetic images whose labels are known exactly. They are never evidence of accuracy."""
