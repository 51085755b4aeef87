"""Chooses the Python interpreter that runs a target's code, and checks that it can. This never imports LangGraph."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from statereel.demos import DEMO_NAMES
from statereel.errors import Refused
from statereel.model.records import Target
from statereel.project.langgraph_json import PROJECT_FILE
from statereel.project.targets import demo_target

_OLDEST_PYTHON, _OLDEST_LANGGRAPH = (3, 11), (0, 6)
_PROJECT_SIGNS = ("pyproject.toml", "requirements.txt", PROJECT_FILE, ".git")
_PROBE_SECONDS = 30
_ANOTHER = "name another interpreter with --python PATH"
# Even Python 2 can run this, so that statereel can report it as too old.
_PROBE = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json
found = {"python": "%d.%d.%d" % sys.version_info[:3]}
try:
    from importlib.metadata import version
    found["langgraph"] = version("langgraph")
except ImportError:
    pass
print("\\n" + json.dumps(found))
"""
_checked: set[str] = set()


class _NoLangGraph(Refused):
    """The file is not a working Python, or it has no LangGraph. A search continues with the next candidate."""


@dataclass
class _Versions:
    python: str
    langgraph: str | None = None


@dataclass
class Choice:
    """The interpreter that was chosen for a target, and why."""

    python: str | None
    """Its path, or None for statereel's own, as in `Target.python`."""
    reason: str
    passed_over: list[str] = field(default_factory=list)
    """What is wrong with each interpreter that would have been preferred."""


def is_demo(target: Target) -> bool:
    """Returns whether the target is one of statereel's built-in demos."""
    return target.name in DEMO_NAMES and target.location == demo_target(target.name).location


def named(text: str) -> Choice:
    """Returns the interpreter that --python names: a file, an environment's folder, or a command such as python3.12."""
    path = Path(text).expanduser()
    if text and path.is_dir():
        path = _python_in(path)
    elif not path.is_file():
        path = Path(shutil.which(text) or path)
    if not path.is_file():
        raise Refused(
            f"--python: there is no Python at {text!r}. "
            "Give an interpreter or its environment's folder, such as .venv/bin/python or .venv."
        )
    python = os.path.abspath(path)  # not resolved: the link is what ties it to its environment
    check(python)
    return Choice(python, "named by --python")


def find(target: Target) -> Choice:
    """Returns the first interpreter with LangGraph: the project's .venv, the active environment, or statereel's own.

    If that one is too old it raises Refused, because the next one would lack the project's dependencies.
    """
    passed_over = []
    for folder, reason in _environments(target):
        python = os.path.abspath(_python_in(folder))
        if not os.path.isfile(python):
            passed_over.append(f"{folder} has no working Python")
            continue
        try:
            check(python)
        except _NoLangGraph:
            passed_over.append(f"{folder} has no LangGraph")
            continue
        return Choice(python, reason, passed_over)
    return Choice(None, "statereel's own", passed_over)


def _environments(target: Target) -> Iterator[tuple[Path, str]]:
    project = project_environment(target)
    if project:
        yield project, "the project's .venv"
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if active and Path(active) != project and not is_own(str(_python_in(Path(active)))):
        yield Path(active), "the active environment"


def project_environment(target: Target) -> Path | None:
    """Returns the nearest .venv at or above the target, within its repository."""
    if os.path.isabs(target.location):
        start = Path(target.location).parent
    elif target.folder:
        start = Path(target.folder)
    else:
        return None
    for folder in (start, *start.parents):
        # Further up, a .venv in a folder such as /tmp is somebody else's.
        is_project = folder == start or str(folder) == target.folder or _has_any(folder, *_PROJECT_SIGNS)
        if is_project and _has_any(folder, ".venv"):
            return folder / ".venv"
        if _has_any(folder, ".git"):
            break
    return None


def _has_any(folder: Path, *names: str) -> bool:
    return any(os.path.exists(folder / name) for name in names)


def _python_in(folder: Path) -> Path:
    places = [folder / name for name in ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")]
    return next(filter(os.path.isfile, places), places[0])


def is_own(python: str | None) -> bool:
    """Returns whether this is the interpreter that statereel itself runs on."""
    if python is None:
        return True
    try:
        # Every environment's link leads to the same file, so the folder counts too.
        same_folder = os.path.samefile(os.path.dirname(python), os.path.dirname(sys.executable))
        return same_folder and os.path.samefile(python, sys.executable)
    except OSError:
        return False


def check(python: str | None) -> None:
    """Raises Refused if the interpreter cannot run a graph."""
    if python is None or is_own(python):
        return
    if not os.path.isfile(python):
        raise Refused(
            f"This graph ran on {python}, which is gone. Make that environment again, or {_ANOTHER}. "
            'In the app, you can choose another graph under "Edit and continue on".'
        )
    if python not in _checked:
        _check_versions(python, _probe(python))
        _checked.add(python)


def forget() -> None:
    """Forgets which interpreters passed `check`, since packages may have been installed or removed."""
    _checked.clear()


def _probe(python: str) -> _Versions:
    advice = "Name an interpreter with --python, such as .venv/bin/python."
    try:
        done = subprocess.run(
            [python, "-B", "-c", _PROBE], stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS
        )
    except OSError as error:
        raise _NoLangGraph(f"{python} is not a Python that can be run: {error.strerror}. {advice}") from None
    except subprocess.TimeoutExpired:
        raise _NoLangGraph(f"{python} did not answer as a Python does. {advice}") from None
    try:
        return _Versions(**json.loads(done.stdout.splitlines()[-1]))
    except (IndexError, TypeError, ValueError):
        said = done.stderr.decode(errors="replace").strip()[-200:]
        detail = f" It said: {said}\n" if said else " "
        raise _NoLangGraph(f"{python} did not answer as a Python does.{detail}{advice}") from None


def _check_versions(python: str, found: _Versions) -> None:
    if _minor(found.python) < _OLDEST_PYTHON:
        kind = Refused if found.langgraph else _NoLangGraph
        raise kind(
            f"{python} is Python {found.python}, and statereel needs {_dotted(_OLDEST_PYTHON)} or later. "
            f"Make the project's environment with a newer Python, or {_ANOTHER}."
        )
    if found.langgraph is None:
        raise _NoLangGraph(f"{python} has no LangGraph. Install the project's dependencies there, or {_ANOTHER}.")
    if _minor(found.langgraph) < _OLDEST_LANGGRAPH:
        raise Refused(
            f"{python} has LangGraph {found.langgraph}, and statereel needs {_dotted(_OLDEST_LANGGRAPH)} or later. "
            f"Upgrade it there, or {_ANOTHER}."
        )


def _minor(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:2])


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
