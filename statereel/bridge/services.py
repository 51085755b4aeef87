"""The functions that `host.ask` calls, in statereel's own interpreter."""

import io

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
