"""Turns the steps of a graph call into snapshots, whether statereel or the user's program made the call."""
