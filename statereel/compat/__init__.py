"""Everything that depends on the internals or the version of LangGraph and of the other libraries that a graph uses.

That is their private names, magic strings and error texts, and the patches that `patches/install.py` lists.
"""
