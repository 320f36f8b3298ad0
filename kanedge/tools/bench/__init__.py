"""Our routes timed beside the baselines."""
