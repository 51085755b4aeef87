"""All that depends on LangGraph's version: private names, magic strings and error texts."""
