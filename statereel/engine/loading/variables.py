"""What to do about an environment variable that a graph lacks. That depends on how the graph was named."""

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from statereel.engine.loading.sources import SOURCES
from statereel.errors import Refused
from statereel.model.records import Target
from statereel.project import PROJECT_FILE, Project, read_variables
from statereel.targets import is_project

_KEY_NAME = re.compile(r"\b[A-Z][A-Z0-9_]*_API_KEY\b")
_target: ContextVar[Target | None] = ContextVar("statereel_target", default=None)


@contextmanager
def advising_on(target: Target | None) -> Iterator[None]:
    token = _target.set(target)
    try:
        yield
    finally:
        _target.reset(token)


def variable_advice(error: BaseException) -> str | None:
    """None unless the error is about a variable that is indeed not set."""
    name, target = missing_variable(error), _target.get()
    if name is None:
        return None
    if name in os.environ:
        return f"The environment variable {name} is empty. Give it a value where it is set."
    export = f"Set the environment variable {name} and start statereel again"
    if target is None:
        return f"Set the environment variable {name}."
    with suppress(Refused):  # a file that cannot be read gets the advice that is always true
        if is_project(target.location):
            return _in_a_project(name, Path(target.location), export)
        return _without_a_project(name, target, export)
    return f"{export}."


def missing_variable(error: BaseException) -> str | None:
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, KeyError) and frames and frames[-1].filename in ("<frozen os>", os.__file__):
        return str(error.args[0])
    names = _KEY_NAME.findall(str(error))
    return names[0] if names and not any(map(os.environ.get, names)) else None


def _has(path: Path, name: str) -> bool:
    SOURCES.add(path)  # the advice changes when it does
    return path.is_file() and name in read_variables(path)


def _in_a_project(name: str, path: Path, export: str) -> str:
    project = Project.read(path)
    named, beside = project.env_path(), project.folder / ".env"
    if named != beside and _has(beside, name):
        unread = f"{beside} has {name}, but {path.name} does not name that file, so it is not read."
        if named and named.is_file():
            return f"{unread} Copy the line to {named}."
        if project.env and isinstance(project.env, dict):
            return f'{unread} Add the variable to "env" in {path.name}.'
        return f'{unread} Put "env": ".env" in {path.name}.'
    if named and named.is_file():
        return f"{export}, or add it to {named}."
    if named:
        return f"{export}, or create {named} with it: {path.name} names that file, which does not exist."
    if isinstance(project.env, dict):
        return f'{export}, or add it to "env" in {path.name}.'
    return f'{export}, or add it to {beside} and put "env": ".env" in {path.name}.'


def _without_a_project(name: str, target: Target, export: str) -> str:
    folders = [Path(target.location).parent] if os.path.isabs(target.location) else []
    if target.folder:
        folders.append(Path(target.folder))
    for path in (folder / ".env" for folder in folders):
        if _has(path, name):
            return (
                f"{path} has {name}, but statereel reads a .env only for a {PROJECT_FILE} target that names it. "
                f"Use such a target, or call dotenv.load_dotenv({str(path)!r}) at the top of the graph's file."
            )
    return f"{export}."
