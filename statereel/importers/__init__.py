"""Imports runs that were saved elsewhere: checkpoint databases, Agent Servers, message files and .reel files.

`sources` is the entry point. This module only lets a .reel's path be used where a run's id is expected.
"""

from statereel.storage import Store


def is_reel_path(text: str) -> bool:
    return text.lower().endswith(".reel")


def run_id_for(store: Store, text: str) -> str:
    """Returns `text` if it is a run's id. If it is the path of a .reel, imports that file and returns the new id."""
    if not is_reel_path(text):
        return text
    from statereel.importers.sources import open_source  # imports LangChain

    return open_source(store, text).runs[0].id
