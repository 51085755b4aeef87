"""Removes secrets and redacted fields from an export."""
