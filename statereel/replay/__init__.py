"""Gives model calls, tool calls and HTTP requests their recorded answers."""
