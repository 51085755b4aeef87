"""The HTTP routes that the player calls, and what they share between browsers."""
