"""Starts a graph, goes on from a snapshot, and edits."""
