"""The main job end to end, with nothing to supply."""
