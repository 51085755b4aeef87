"""A player and editor for LangGraph state. docs/python.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from statereel.errors import Refused

if TYPE_CHECKING:
    from statereel.api import Run, arun, load, record, run

__version__ = "0.2.0"
__all__ = ["Refused", "Run", "arun", "load", "record", "run"]


if not TYPE_CHECKING:  # with it, a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        # Imported on first use, so that a demo or a worker that needs one module does not import them all.
        if name in __all__:
            return getattr(import_module("statereel.api"), name)
        raise AttributeError(f"module 'statereel' has no attribute {name!r}")
