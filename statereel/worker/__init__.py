"""Runs graph code in worker processes, so that it can be stopped, reloaded, or crash without harming its caller."""

PREPARE = "prepare"
"""The kind of message that readies a worker for an edit preview. Unlike a request, it gets no answer."""
