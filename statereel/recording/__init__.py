"""Watches a call of a graph, whoever made it, and turns its steps into snapshots."""
