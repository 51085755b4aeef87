"""Imports the graph that a target names, builds it, and describes it."""
