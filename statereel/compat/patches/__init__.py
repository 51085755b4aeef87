"""Replacements for functions of other libraries. install.py lists them all."""
