"""The checks, by subject. catalog.py lists them."""
