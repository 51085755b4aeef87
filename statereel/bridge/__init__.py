"""Gets statereel into a project's interpreter, and lets it call back to statereel's own."""
