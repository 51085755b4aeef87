"""A .reel's path, where a run's id is expected."""

from statereel.storage import Store


def is_reel_path(text: str) -> bool:
    return text.lower().endswith(".reel")


def run_id_for(store: Store, text: str) -> str:
    """A reel is opened into the store."""
    if not is_reel_path(text):
        return text
    from statereel.importers.sources import open_source  # imports LangChain

    return open_source(store, text).runs[0].id
