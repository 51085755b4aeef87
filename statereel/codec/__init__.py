"""Turns live Python values into rows of a value table, and back."""
