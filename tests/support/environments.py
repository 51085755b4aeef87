"""Environments as a project on an older LangGraph has them: none of statereel's other dependencies."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from uv import find_uv_bin

PROJECTS = {
    "0.6": ("langgraph>=0.6,<0.7", "langchain-core>=0.3,<0.4"),
    # The newest langgraph-prebuilt that 1.0 allows fails at import.
    "1.0": ("langgraph>=1.0,<1.1", "langgraph-prebuilt==1.0.8", "langchain"),
    "1.1": ("langgraph>=1.1,<1.2", "langchain"),
    "1.2": ("langgraph>=1.2,<1.3", "langchain"),
    "1.3": ("langgraph>=1.3,<1.4", "langchain"),
}
TEST_TOOLS = ("pytest", "pytest-timeout", "hypothesis")
NO_BYTECODE = "--no-compile-bytecode"
"""Among the packages: quicker where Python may compile just what it imports."""


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


def python_in(folder):
    return Path(folder) / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def create(folder, *packages):
    """A new environment at `folder`. Returns its interpreter."""
    uv("venv", "--no-project", "--python", sys.executable, folder)
    if packages:
        uv("pip", "install", "--python", folder, *packages)
    return python_in(folder)


@cache
def environment(version, *more, test_tools=False):
    """The interpreter of an environment with that LangGraph and `more` packages. Shared by all tests: only read it."""
    folder = Path(tempfile.mkdtemp(prefix=f"langgraph-{version}-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return create(folder / ".venv", *PROJECTS[version], *more, *(TEST_TOOLS if test_tools else ()))
