"""Finds the target by which a program's graph can be had again, without running the program.

In order: an Agent Server's langgraph.json, a module's variable, the function that built it, and its builder.
"""

import ast
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.pregel import Pregel

from statereel.adapter.graph_hooks import identity_of
from statereel.codec.keys import keys_in, keys_in_text
from statereel.engine.loading.factories import roles_of
from statereel.engine.watching import source_facts
from statereel.engine.watching.sites import Calling, Place, Site, function_at, site_of
from statereel.errors import Refused
from statereel.model.records import Target
from statereel.own_code import is_users_file
from statereel.project import PROJECT_FILE, Project
from statereel.target_syntax import Call

_UNNAMED = "LangGraph"
_MOST_SITES = 256
_RANDOM_WORD = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{20,}")
_FOLDER = os.getcwd()

Variable = tuple[ModuleType, str]
"""A module, and what a target puts after its colon."""


@dataclass
class Origin:
    name: str
    """The same in each process of the program, since a thread's calls are joined by it."""
    target: Target | None = None
    module: str = ""


_by_graph: WeakKeyDictionary[object, Origin] = WeakKeyDictionary()
_by_site: dict[object, Origin] = {}


def origin_of(graph: Pregel, calling: Calling, served_as: Any) -> Origin:
    """`served_as` is the `graph_id` that an Agent Server puts in the config."""
    identity, site = identity_of(graph), site_of(graph)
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


def _served(name: Any, site: Site | None) -> Origin | None:
    if not isinstance(name, str) or "langgraph_api" not in sys.modules:
        return None
    for file in [*(argument for argument in sys.argv if argument.endswith(".json")), PROJECT_FILE]:
        path = Path(_FOLDER, file.removeprefix("--config="))
        with suppress(Refused):
            if name in Project.read(path).graphs:
                target = _target(name, path, name)
                return Origin(name, target, module=site[-1].module if site else "")
    return Origin(name)


class _Search:
    def __init__(self, graph: Pregel, site: Site | None, calling: Calling) -> None:
        self._graph, self._site, self._calling = graph, site, calling
        self._unsafe = {place.file for place in calling.importing if source_facts.runs_on_import(place)}

    def origin(self, variables: list[Variable]) -> Origin:
        """`variables` are those that hold the graph now."""
        graph, site = self._graph, self._site
        is_made_on_import = site is None or (
            bool(site) and site[-1].is_module_level and source_facts.runs_on_import(site[-1])
        )
        found = (self._importable(variables) if is_made_on_import else None) or self._factory() or self._builder()
        if found:
            module, attribute = found
            file = _file_of(module)
            name = f"{_shown(file)}:{attribute.partition('(')[0]}"
            target = _target(f"{_shown(file)}:{attribute}", Path(file), attribute)
            return Origin(name, target, module.__name__)
        place = site[0] if site else None
        if variables:
            module, attribute = variables[0]
            return Origin(f"{_shown(_file_of(module))}:{attribute}", module=module.__name__)
        if place is None or graph.name != _UNNAMED:
            return Origin(graph.get_name(), module=place.module if place else "")
        within = "" if place.is_module_level else f":{place.code.co_name}"
        return Origin(_shown(place.file) + within, module=place.module)

    def _importable(self, variables: list[Variable]) -> Variable | None:
        for module, attribute in variables:
            file = _file_of(module)
            if file not in self._unsafe and source_facts.is_set_on_import(file, attribute.partition(".")[0]):
                return module, attribute
        return None

    def _builder(self) -> Variable | None:
        graph, builder = self._graph, getattr(self._graph, "builder", None)
        if builder is None or graph.interrupt_before_nodes or graph.interrupt_after_nodes or graph.cache:
            return None  # compiled anew, it would be another graph
        return self._importable(list(_variables(lambda thing: thing is builder)))

    def _factory(self) -> Variable | None:
        """The outermost of the functions that handed the graph up, whose arguments a target can give."""
        found, site = None, self._site or ()
        for place, caller in zip(site, (*site[1:], None), strict=False):
            if place.is_module_level or place.code in self._calling.functions:
                break
            module = sys.modules.get(place.module)
            function = function_at(vars(module), place.code) if module else None
            if module is None or function is None or not source_facts.returns_that_call(place):
                break
            call = source_facts.call_at(caller) if caller and place.is_called_by_next else None
            arguments = _arguments(function, place, call)
            if arguments is not None and place.file not in self._unsafe:
                found = module, place.code.co_name + (f"({', '.join(arguments)})" if arguments else "")
        return found


def _variables(is_it: Callable[[Any], bool]) -> Iterator[Variable]:
    """Those of the program's modules, and the attributes of the objects that its own classes made there."""
    modules = {name: module for name, module in list(sys.modules.items()) if _is_users(module)}
    for module in modules.values():
        for name, thing in list(vars(module).items()):
            if is_it(thing):
                yield module, name
            elif type(thing).__module__ in modules:
                yield from ((module, f"{name}.{key}") for key, part in _attributes(thing) if is_it(part))


def _arguments(function: Any, place: Place, call: ast.Call | None) -> list[str] | None:
    """As a target writes them. None if one is an object that statereel does not supply, or looks like a key."""
    roles, written, given = roles_of(function, Call()), [], _given_by(call, [name for name, _ in place.arguments])
    for name, argument in place.arguments:
        role = roles.get(name)
        is_supplied = role in ("checkpointer", "store", "runtime") or (role == "config" and argument.is_dict)
        if is_supplied or argument.is_default or name not in given:
            continue
        if argument.literal is None or _may_hold_a_key(name, argument.literal):
            return None
        written.append(f"{name}={argument.literal}")
    return written


def _may_hold_a_key(name: str, literal: str) -> bool:
    """A target is shown and exported as it is, and a key may be passed under any name."""
    if keys_in_text(name, literal.strip("'\"")) or _RANDOM_WORD.search(literal):
        return True
    return any(key in literal for key in keys_in(os.environ))


def _given_by(call: ast.Call | None, parameters: list[str]) -> set[str | None]:
    """A parameter that the caller left out had its default, whatever the function has assigned to it since."""
    if call is None or any(isinstance(part, ast.Starred) for part in call.args):
        return set(parameters)
    named = {keyword.arg for keyword in call.keywords}
    return {*parameters[: len(call.args)], *named} if named <= set(parameters) else set(parameters)


def _is_graph(thing: Any) -> bool:
    """Not `isinstance`, which a lazy proxy would answer by running the program's code."""
    return issubclass(type(thing), Pregel)


def _attributes(thing: Any) -> list[tuple[str, Any]]:
    try:
        return list(object.__getattribute__(thing, "__dict__").items())
    except AttributeError:
        return []


def _file_of(module: ModuleType) -> str:
    """A script loses its `__file__` as it ends, which may be before its last call has been looked at."""
    return str(vars(module).get("__file__") or getattr(vars(module).get("__loader__"), "path", ""))


def _is_users(module: Any) -> bool:
    return type(module) is ModuleType and _file_of(module).endswith(".py") and is_users_file(_file_of(module))


def _shown(file: str) -> str:
    path = Path(file)
    return path.relative_to(_FOLDER).as_posix() if path.is_relative_to(_FOLDER) else path.name
