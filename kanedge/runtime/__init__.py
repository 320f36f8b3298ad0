"""What a device needs to run a bundle. Nothing here imports torch."""
