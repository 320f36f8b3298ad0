"""`kanedge studio`: try a model on your own images in a browser."""
