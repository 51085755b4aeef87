"""Gives model and tool calls their recorded answers."""
