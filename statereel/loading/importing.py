"""Imports the module that a target names, as its own project would, and explains an import that fails."""

import hashlib
import importlib
import importlib.util
import os
import re
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType

from statereel.demos import check_runs_here
from statereel.errors import Refused
from statereel.loading.source_files import SOURCE_FILES, last_own_line
from statereel.model.allowed_differences import local_utc_offset
from statereel.model.records import Clock, Target
from statereel.project.langgraph_json import PROJECT_FILE, Project, read_variables
from statereel.project.targets import is_project, project_graph, project_targets

# Missing environment variables

_KEY_NAME = re.compile(r"\b[A-Z][A-Z0-9_]*_API_KEY\b")
_target: ContextVar[Target | None] = ContextVar("statereel_target", default=None)


@contextmanager
def advising_on(target: Target | None) -> Iterator[None]:
    """Within this block, advice about a missing environment variable fits the way this target was named."""
    token = _target.set(target)
    try:
        yield
    finally:
        _target.reset(token)


def variable_advice(error: BaseException) -> str | None:
    """Says where to set the environment variable that caused this error. Returns None if the error has another
    cause.
    """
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
    """Returns the name of the unset environment variable that this error complains about, if there is one."""
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, KeyError) and frames and frames[-1].filename in ("<frozen os>", os.__file__):
        return str(error.args[0])
    names = _KEY_NAME.findall(str(error))
    return names[0] if names and not any(map(os.environ.get, names)) else None


def _has(path: Path, name: str) -> bool:
    SOURCE_FILES.add(path)  # the advice changes when it does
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


# Importing

_imported_at: dict[str | None, float] = {None: time.time()}
"""When each target's location was imported. A graph with no target counts as imported when statereel was."""


def clock_now(target: Target | None) -> Clock:
    """Returns the current time, the time at which the target was imported, and the time zone, for a new invocation."""
    loaded = _imported_at.get(target.location if target else None, _imported_at[None])
    return Clock(round(time.time(), 3), round(loaded), local_utc_offset())


@contextmanager
def explaining_user_errors(doing: str) -> Iterator[None]:
    """Turns an exception from the user's module or factory into a `Refused` that shows the line which raised it."""
    try:
        with SOURCE_FILES.loading():
            yield
    except Refused:
        raise
    except (Exception, SystemExit) as error:
        raise Refused(f"{doing} failed. {_where(error)}{type(error).__name__}: {error}\n{_next_step(error)}") from error


def _where(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}:\n    {(error.text or '').strip()}\n"
    return last_own_line(traceback.extract_tb(error.__traceback__))


def _next_step(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return (
            f"Install the package that provides {error.name.partition('.')[0]!r} for {sys.executable}, "
            "or name the project's interpreter with --python PATH."
        )
    return variable_advice(error) or "Fix that and try again."


def one_graph(target: Target) -> Target:
    """Resolves a bare langgraph.json to its only graph. Raises `Refused` if it lists several."""
    if not is_project(target.location):
        return target
    SOURCE_FILES.add(target.location)
    graphs = project_targets(target)
    if len(graphs) > 1:
        names = ", ".join(graph.name for graph in graphs)
        raise Refused(f"{target.location} lists several graphs: {names}. Name one after a colon.")
    return target if target.attribute else graphs[0]


def import_target(target: Target) -> tuple[ModuleType, str | None]:
    """Imports a target's module. Returns the module, and the expression after the target's colon."""
    location, attribute = target.location, target.attribute
    check_runs_here(location)
    _extend_path([Path(target.folder)] if target.folder else [])
    if is_project(location):
        name = str(one_graph(target).attribute)
        project = Project.read(Path(location))
        if env := project.env_path():
            SOURCE_FILES.add(env)
        for key, value in project.environment().items():
            os.environ.setdefault(key, value)
        _extend_path(project.import_path())
        location, attribute = project_graph(project, name)
    with advising_on(target), explaining_user_errors(f"Importing {location}"):
        _imported_at.setdefault(target.location, time.time())
        is_file = location.lower().endswith(".py")
        return (_import_file(Path(location)) if is_file else importlib.import_module(location)), attribute


def _extend_path(folders: Iterable[Path]) -> None:
    wanted = [str(folder) for folder in folders]
    sys.path[:] = [*wanted, *(entry for entry in sys.path if entry not in wanted)]
    importlib.invalidate_caches()


def _import_file(path: Path) -> ModuleType:
    SOURCE_FILES.add(path)
    if not path.is_file():
        raise Refused(f"There is no file {path}. Restore it, or name the graph's new place with --graph.")
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    _extend_path([root])
    # Relative imports need the module's full name, which may run through folders with no __init__.py.
    roots = [root, *(Path(entry) for entry in sys.path if entry and Path(entry) in root.parents)]
    names = [path.relative_to(folder).with_suffix("").parts for folder in roots]
    relative = any(line.lstrip().startswith(b"from .") for line in path.read_bytes().splitlines())
    for parts in names:
        name = ".".join(parts).removesuffix(".__init__")
        if all(part.isidentifier() for part in parts) and ("." in name or not relative) and _leads_to(name, path):
            return importlib.import_module(name)
    # The file's own name is taken, or is not one that Python can import.
    name = f"statereel_target_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _leads_to(name: str, path: Path) -> bool:
    """Whether importing this module name would load this file."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path)
