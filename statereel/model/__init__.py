"""Plain data: runs, snapshots, changes and the values they point to. Nothing here runs a graph."""
