"""`kanedge run` for a model of images."""
