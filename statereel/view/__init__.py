"""Turns a run into the data that the player and the pages display. Nothing here runs graph code.

The TypedDicts in this package define what the player receives, and its types.js is generated from them. A record
dataclass inside one is sent as `to_data` returns it, without the fields that have their default values.
"""
