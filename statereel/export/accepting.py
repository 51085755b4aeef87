"""Rewrites a reel with the replay that a person has accepted."""

from pathlib import Path

from statereel.errors import Refused
from statereel.export.files import save
from statereel.export.saved_test import reel_for_test
from statereel.model.run import Run
from statereel.store import Store


def check_holds_one_run(store: Store, opened: Run, name: str) -> None:
    """For a reel that has just been opened. Its rewrite would hold the replay alone."""
    if others := len(store.summaries(tree=opened.tree)) - 1:
        raise Refused(
            f"{name} also holds {others} other branch(es), which accepting would drop. Keep a copy if you need "
            f"them, and run: statereel replay {name} --graph TARGET --accept --force"
        )


def rewrite_reel(data_folder: str, id: str, path: str, mask: bool) -> None:
    """Takes only JSON data, so that a saved test can have statereel's own interpreter do it."""
    with Store(Path(data_folder)) as store:
        save(Path(path), [reel_for_test(store.load(id), mask)])
