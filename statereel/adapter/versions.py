"""The libraries that a graph runs on in this process."""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

_PACKAGES = ("langgraph", "langgraph-checkpoint", "langgraph-prebuilt", "langchain-core", "langchain", "pydantic")


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
