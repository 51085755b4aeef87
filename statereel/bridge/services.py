"""What `host.ask` offers."""

import io

import platformdirs
import psutil
from dotenv import dotenv_values


def data_folder() -> str:
    return platformdirs.user_data_dir("statereel", appauthor=False)


def process_identity(pid: int) -> str | None:
    """None unless that process is alive."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # Process ids are reused. Time since boot, unlike the start time, survives a change of clock.
        return f"{pid}:{process.create_time() - psutil.boot_time():.0f}"
    except psutil.Error:
        return None


def parse_variables(text: str) -> dict[str, str | None]:
    """Those of a .env file."""
    return dotenv_values(stream=io.StringIO(text, newline=None))
