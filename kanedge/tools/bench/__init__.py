"""Our routes timed beside the stock ones."""
