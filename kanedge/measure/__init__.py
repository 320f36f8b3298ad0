"""Numbers taken from masks. Nothing here imports torch."""
