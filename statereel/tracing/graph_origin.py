"""Finds a target from which statereel can import a program's graph later, without running the program.

It tries, in order: an Agent Server's langgraph.json, a module's variable, the function that built the graph, and the
graph's builder.
"""

import ast
import inspect
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from langgraph.pregel import Pregel

from statereel.base.user_code import is_users_file, module_tree
from statereel.codec.api_keys import keys_in, keys_in_text
from statereel.compat.names import UNNAMED_GRAPH
from statereel.compat.patches.compiled_graphs import identity_of
from statereel.errors import Refused
from statereel.loading.definition import roles_of
from statereel.model.records import Target
from statereel.project.langgraph_json import PROJECT_FILE, Project
from statereel.project.targets import TargetCall

_MODULE_LEVEL = "<module>"
_MOST_ENTRIES = 8
_LONGEST_LITERAL = 200

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MOST_SITES = 256
_RANDOM_WORD = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{20,}")
_FOLDER = os.getcwd()


# Where the program compiles a graph and where it calls it, as read from the stack


class _Argument(NamedTuple):
    """Describes an argument's value without keeping a reference to it."""

    literal: str | None
    """The value as Python source, if it is simple enough to be written in a target."""
    is_default: bool
    is_dict: bool


class _StackEntry(NamedTuple):
    """One stack frame of the program's own code, and the call that it is making."""

    code: CodeType
    offset: int
    module: str
    arguments: tuple[tuple[str, _Argument], ...] = ()
    """The arguments of the frame's own function, if that is a module-level function."""
    is_called_by_next: bool = False
    """Whether the next entry called this function directly, with no library in between."""

    @property
    def file(self) -> str:
        return self.code.co_filename

    @property
    def is_module_level(self) -> bool:
        return self.code.co_name == _MODULE_LEVEL

    @property
    def end(self) -> tuple[int | None, int | None]:
        """The line and the column at which the call's expression ends."""
        _, line, _, column = list(self.code.co_positions())[self.offset // 2]
        return line, column


_Site = tuple[_StackEntry, ...]
"""The program's frames at the moment when a graph was compiled, innermost first."""


class Calling(NamedTuple):
    """What the program is doing at the moment when it calls a graph."""

    functions: frozenset[CodeType]
    """The program's functions that are on the stack."""
    importing: _Site
    """The module-level lines that are on the stack. Importing such a module might call the graph again."""


_sites: WeakKeyDictionary[object, _Site] = WeakKeyDictionary()


def note_compiled(graph: Pregel) -> None:
    """Remembers where the program is compiling this graph."""
    with suppress(Exception):  # the graph is then just not importable
        if identity_of(graph) not in _sites:
            _sites[identity_of(graph)] = _site(sys._getframe())


def _site_of(graph: Pregel) -> _Site | None:
    """Returns where the graph was compiled, or None if that was before tracing began."""
    return _sites.get(identity_of(graph))


def calling_now() -> Calling:
    """Reads the program's frames from this thread's stack and the main thread's."""
    frames = list(_users_frames(sys._getframe()))
    if threading.current_thread() is not threading.main_thread():
        frames += _users_frames(sys._current_frames().get(threading.main_thread().ident or 0))
    return Calling(
        functions=frozenset(frame.f_code for frame in frames),
        importing=tuple(_entry(frame) for frame in frames if frame.f_code.co_name == _MODULE_LEVEL),
    )


def _users_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        if is_users_file(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def _entry(frame: FrameType) -> _StackEntry:
    return _StackEntry(frame.f_code, frame.f_lasti, module=frame.f_globals.get("__name__", ""))


def _site(innermost: FrameType) -> _Site:
    entries = []
    for frame in _users_frames(innermost):
        is_direct = frame.f_back is not None and is_users_file(frame.f_back.f_code.co_filename)
        entries.append(_entry(frame)._replace(arguments=_frame_arguments(frame), is_called_by_next=is_direct))
        if entries[-1].is_module_level or len(entries) == _MOST_ENTRIES:
            break
    return tuple(entries)


def _function_at(module_globals: dict[str, Any], code: CodeType) -> Any:
    """Returns the module-level function that has this code, without its decorators, or None."""
    named = module_globals.get(code.co_qualname)
    function = inspect.unwrap(named) if callable(named) else None
    return function if getattr(function, "__code__", None) is code else None


def _frame_arguments(frame: FrameType) -> tuple[tuple[str, _Argument], ...]:
    function = _function_at(frame.f_globals, frame.f_code)
    if function is None:
        return ()
    parameters, values = _parameters(function), frame.f_locals
    found = []
    for name, parameter in parameters.items():
        value = values.get(name, parameter)
        is_rest = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        is_default = value is parameter.default or (is_rest and not value)
        found.append((name, _Argument(None if is_rest else _literal(value), is_default, isinstance(value, dict))))
    return tuple(found)


@lru_cache(maxsize=256)
def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def _literal(value: Any) -> str | None:
    items = value if type(value) in (list, tuple) and len(value) < _LONGEST_LITERAL else [value]
    if not all(item is None or type(item) in (str, int, float, bool) for item in items):
        return None
    return text if len(text := repr(value)) <= _LONGEST_LITERAL else None


# What the program's source says about importing it, and about what its functions return


@lru_cache(maxsize=64)
def _tree(file: str) -> ast.Module:
    try:
        return module_tree(Path(file).read_bytes().decode("utf-8-sig", errors="replace"))
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


def _is_main_guard(node: ast.AST) -> bool:
    test = ast.unparse(node.test) if isinstance(node, ast.If) else ""
    return "__name__" in test and "__main__" in test


def _runs_on_import(entry: _StackEntry) -> bool:
    """Returns whether a module-level line is outside `if __name__ == "__main__"`."""
    line = entry.end[0] or 0
    guards = [node for node in _tree(entry.file).body if _is_main_guard(node)]
    return not any(node.lineno <= line <= (node.end_lineno or 0) for node in guards)


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yields a scope's syntax nodes, without those in nested functions, classes or a main guard."""
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Lambda)) and not _is_main_guard(node):
            yield node
            yield from _own_nodes(node)


def _assignments(scope: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    for node in _own_nodes(scope):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield ast.unparse(target), node.value


def _is_set_on_import(file: str, name: str) -> bool:
    """Returns whether importing the file sets this name, as opposed to a `lifespan` or the main guard setting it."""
    tree = _tree(file)
    is_entrypoint = any(isinstance(node, _FUNCTIONS) and node.name == name for node in tree.body)
    return is_entrypoint or any(
        key == name and not isinstance(value, ast.Constant) for key, value in _assignments(tree)
    )


def _bare(node: ast.expr) -> ast.expr:
    """Strips `await` and `.with_config(...)` from an expression, since both leave a graph the same graph."""
    while True:
        if isinstance(node, ast.Await):
            node = node.value
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "with_config":
            node = node.func.value
        else:
            return node


def _is_call_at(node: ast.expr, entry: _StackEntry) -> bool:
    return isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == entry.end


def _returns_that_call(entry: _StackEntry) -> bool:
    """Returns whether the frame's function returns or yields the result of the call that it is making."""
    for function in _tree(entry.file).body:
        if isinstance(function, _FUNCTIONS) and function.name == entry.code.co_name:
            names = {target for target, value in _assignments(function) if _is_call_at(_bare(value), entry)}
            exits = [node for node in _own_nodes(function) if isinstance(node, ast.Return | ast.Yield)]
            results = [_bare(node.value) for node in exits if node.value]
            if any(_is_call_at(result, entry) or ast.unparse(result) in names for result in results):
                return True
    return False


def _call_at(entry: _StackEntry) -> ast.Call | None:
    calls = (node for node in ast.walk(_tree(entry.file)) if isinstance(node, ast.Call))
    return next((node for node in calls if _is_call_at(node, entry)), None)


# The search for a target


_Variable = tuple[ModuleType, str]
"""A module, and the text that a target has after its colon."""


@dataclass
class GraphOrigin:
    """A traced graph's name, and the target that imports it, if one was found."""

    name: str
    """It is the same in each process of the program, because the calls on a thread are joined into a run by it."""
    target: Target | None = None
    module: str = ""


_by_graph: WeakKeyDictionary[object, GraphOrigin] = WeakKeyDictionary()
_by_site: dict[object, GraphOrigin] = {}


def origin_of(graph: Pregel, calling: Calling, served_as: Any) -> GraphOrigin:
    """Returns the graph's name and target. `served_as` is the `graph_id` that an Agent Server puts in the config."""
    identity, site = identity_of(graph), _site_of(graph)
    key = site, graph.name, str(served_as)
    if known := _by_graph.get(identity) or _by_site.get(key):
        return known
    variables = list(_variables(lambda thing: _is_graph(thing) and identity_of(thing) is identity))
    origin = _by_graph[identity] = _served(served_as, site) or _Search(graph, site, calling).origin(variables)
    if site and not variables:  # it may be built there for each request
        if len(_by_site) >= _MOST_SITES:
            _by_site.clear()
        _by_site[key] = origin
    return origin


def _target(name: str, file: Path, attribute: str) -> Target:
    return Target(name, str(file.resolve()), attribute, folder=_FOLDER, python=sys.executable, is_programs=True)


def _served(name: Any, site: _Site | None) -> GraphOrigin | None:
    if not isinstance(name, str) or "langgraph_api" not in sys.modules:
        return None
    for file in [*(argument for argument in sys.argv if argument.endswith(".json")), PROJECT_FILE]:
        path = Path(_FOLDER, file.removeprefix("--config="))
        with suppress(Refused):
            if name in Project.read(path).graphs:
                target = _target(name, path, name)
                return GraphOrigin(name, target, module=site[-1].module if site else "")
    return GraphOrigin(name)


class _Search:
    def __init__(self, graph: Pregel, site: _Site | None, calling: Calling) -> None:
        self._graph, self._site, self._calling = graph, site, calling
        self._unsafe = {entry.file for entry in calling.importing if _runs_on_import(entry)}

    def origin(self, variables: list[_Variable]) -> GraphOrigin:
        """Searches for the target. `variables` are those that hold the graph now."""
        graph, site = self._graph, self._site
        is_made_on_import = site is None or (bool(site) and site[-1].is_module_level and _runs_on_import(site[-1]))
        found = (self._importable(variables) if is_made_on_import else None) or self._factory() or self._builder()
        if found:
            module, attribute = found
            file = _file_of(module)
            name = f"{_shown(file)}:{attribute.partition('(')[0]}"
            target = _target(f"{_shown(file)}:{attribute}", Path(file), attribute)
            return GraphOrigin(name, target, module.__name__)
        entry = site[0] if site else None
        if variables:
            module, attribute = variables[0]
            return GraphOrigin(f"{_shown(_file_of(module))}:{attribute}", module=module.__name__)
        if entry is None or graph.name != UNNAMED_GRAPH:
            return GraphOrigin(graph.get_name(), module=entry.module if entry else "")
        within = "" if entry.is_module_level else f":{entry.code.co_name}"
        return GraphOrigin(_shown(entry.file) + within, module=entry.module)

    def _importable(self, variables: list[_Variable]) -> _Variable | None:
        for module, attribute in variables:
            file = _file_of(module)
            if file not in self._unsafe and _is_set_on_import(file, attribute.partition(".")[0]):
                return module, attribute
        return None

    def _builder(self) -> _Variable | None:
        graph, builder = self._graph, getattr(self._graph, "builder", None)
        if builder is None or graph.interrupt_before_nodes or graph.interrupt_after_nodes or graph.cache:
            return None  # compiled anew, it would be another graph
        return self._importable(list(_variables(lambda thing: thing is builder)))

    def _factory(self) -> _Variable | None:
        """Returns the outermost function that returned the graph and whose arguments can be written in a target."""
        found, site = None, self._site or ()
        for entry, caller in zip(site, (*site[1:], None), strict=False):
            if entry.is_module_level or entry.code in self._calling.functions:
                break
            module = sys.modules.get(entry.module)
            function = _function_at(vars(module), entry.code) if module else None
            if module is None or function is None or not _returns_that_call(entry):
                break
            call = _call_at(caller) if caller and entry.is_called_by_next else None
            arguments = _arguments(function, entry, call)
            if arguments is not None and entry.file not in self._unsafe:
                found = module, entry.code.co_name + (f"({', '.join(arguments)})" if arguments else "")
        return found


def _variables(is_it: Callable[[Any], bool]) -> Iterator[_Variable]:
    """Yields the matching variables of the program's modules, and attributes of its own objects in those variables."""
    modules = {name: module for name, module in list(sys.modules.items()) if _is_users(module)}
    for module in modules.values():
        for name, thing in list(vars(module).items()):
            if is_it(thing):
                yield module, name
            elif type(thing).__module__ in modules:
                yield from ((module, f"{name}.{key}") for key, part in _attributes(thing) if is_it(part))


def _arguments(function: Any, entry: _StackEntry, call: ast.Call | None) -> list[str] | None:
    """Returns a factory's arguments as a target writes them.

    Returns None if one is an object that statereel does not supply, or looks like an API key.
    """
    roles, written, given = roles_of(function, TargetCall()), [], _given_by(call, [name for name, _ in entry.arguments])
    for name, argument in entry.arguments:
        role = roles.get(name)
        is_supplied = role in ("checkpointer", "store", "runtime") or (role == "config" and argument.is_dict)
        if is_supplied or argument.is_default or name not in given:
            continue
        if argument.literal is None or _may_hold_a_key(name, argument.literal):
            return None
        written.append(f"{name}={argument.literal}")
    return written


def _may_hold_a_key(name: str, literal: str) -> bool:
    """Returns whether an argument may be an API key. A target is shown and exported unchanged, so it must have none."""
    if keys_in_text(name, literal.strip("'\"")) or _RANDOM_WORD.search(literal):
        return True
    return any(key in literal for key in keys_in(os.environ))


def _given_by(call: ast.Call | None, parameters: list[str]) -> set[str | None]:
    """Returns the parameters that the caller passed. The others had their defaults, whatever they hold by now."""
    if call is None or any(isinstance(part, ast.Starred) for part in call.args):
        return set(parameters)
    named = {keyword.arg for keyword in call.keywords}
    return {*parameters[: len(call.args)], *named} if named <= set(parameters) else set(parameters)


def _is_graph(thing: Any) -> bool:
    """Avoids `isinstance`, which a lazy proxy would answer by running the program's code."""
    return issubclass(type(thing), Pregel)


def _attributes(thing: Any) -> list[tuple[str, Any]]:
    try:
        return list(object.__getattribute__(thing, "__dict__").items())
    except AttributeError:
        return []


def _file_of(module: ModuleType) -> str:
    """Returns a module's file. A script loses `__file__` as it ends, which may be before its last call is described."""
    return str(vars(module).get("__file__") or getattr(vars(module).get("__loader__"), "path", ""))


def _is_users(module: Any) -> bool:
    return type(module) is ModuleType and _file_of(module).endswith(".py") and is_users_file(_file_of(module))


def _shown(file: str) -> str:
    path = Path(file)
    return path.relative_to(_FOLDER).as_posix() if path.is_relative_to(_FOLDER) else path.name
