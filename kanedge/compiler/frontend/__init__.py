"""From a network to the graph that the compiler works on."""
