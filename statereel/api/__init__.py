"""The Python API. The graph runs in the caller's process, and the run goes to the store that the app reads."""

from statereel.api.recording import record
from statereel.api.runs import Run, arun, load, run

__all__ = ["Run", "arun", "load", "record", "run"]
