"""The functions that `host.ask` calls, in statereel's own interpreter."""

import io
from typing import Any

import platformdirs
import psutil
from dotenv import dotenv_values


def data_folder() -> str:
    return platformdirs.user_data_dir("statereel", appauthor=False)


def process_identity(pid: int) -> str | None:
    """Returns a text that identifies a running process even if its id is reused later, or None if it is not running."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # Process ids are reused. Time since boot, unlike the start time, survives a change of clock.
        return f"{pid}:{process.create_time() - psutil.boot_time():.0f}"
    except psutil.Error:
        return None


def parse_variables(text: str) -> dict[str, str | None]:
    """Parses the text of a .env file."""
    return dotenv_values(stream=io.StringIO(text, newline=None))


def search_step(state: dict[str, Any]) -> Any:
    """Takes a SearchState and returns a SearchStep, both as JSON data."""
    from statereel.experiments.cause_search import next_step  # slow to import
    from statereel.model.experiments import SearchState
    from statereel.model.records import from_data, to_data

    return to_data(next_step(from_data(SearchState, state)))
