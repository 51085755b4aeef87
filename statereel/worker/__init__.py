"""Runs graph code in worker processes, so that it can be stopped, reloaded, or crash without harming its caller."""
