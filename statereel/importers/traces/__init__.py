"""Reads traces. Each format is turned into `Span`s, from which a graph's snapshots or a plain transcript are built."""
