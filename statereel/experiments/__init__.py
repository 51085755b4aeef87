"""Draws conclusions from samples: rates, comparisons, and the search for a cause.

This needs NumPy and SciPy, so it runs only in statereel's own process. A worker just sends the requests.
"""
