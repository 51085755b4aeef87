"""From a target to a graph, and its description."""
