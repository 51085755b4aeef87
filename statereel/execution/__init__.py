"""Runs graphs: starts a run, continues from a snapshot, applies an edit, and replays a whole run."""
