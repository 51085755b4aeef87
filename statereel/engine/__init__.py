"""Loads, records and edits graphs. No other part of statereel runs one."""
