"""Frame sources, and results as files. Nothing here imports torch."""
