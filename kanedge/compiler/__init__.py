"""From a traced network to a checked bundle."""
