"""E-BayesSAM's label-free adaptation: T-VBI, SO-KAN and pruning."""
