"""What the user has named: targets, a langgraph.json, settings and model endpoints."""
