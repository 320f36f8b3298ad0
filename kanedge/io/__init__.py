"""Frame sources, file formats and result writers. Nothing here imports torch."""
