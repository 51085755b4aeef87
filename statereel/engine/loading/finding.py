"""Finds the graphs in a module, and says what is there when a target names none."""

import inspect
from dataclasses import replace
from types import ModuleType
from typing import Any

from langgraph.pregel import Pregel

from statereel.engine.loading.factories import is_graph, is_required, roles_of
from statereel.errors import Refused
from statereel.model.records import Target
from statereel.target_syntax import Call

_FACTORY_WORDS = ("graph", "agent", "workflow")


def graphs_in(module: ModuleType) -> list[str]:
    public = {name: thing for name, thing in vars(module).items() if not name.startswith("_")}
    builders = [getattr(thing, "builder", None) for thing in public.values() if isinstance(thing, Pregel)]

    def is_listed(name: str, thing: Any) -> bool:
        if is_graph(thing):
            return thing not in builders
        if not _looks_like_factory(name, thing) or thing.__module__ != module.__name__:
            return False
        return "missing" not in roles_of(thing, Call()).values()

    return [name for name, thing in public.items() if is_listed(name, thing)]


def targets_in(module: ModuleType, target: Target) -> list[Target]:
    names = graphs_in(module)
    if not names:
        raise no_graph(module, None)
    return [replace(target, name=f"{target.name}:{name}", attribute=name) for name in names]


def default_graph(module: ModuleType) -> str:
    """What a target with nothing after its colon stands for."""
    names = graphs_in(module)
    if "graph" in names:
        return "graph"
    if len(names) > 1:
        names = [name for name in names if not _needs_persistence(getattr(module, name))]
    if len(names) != 1:
        raise no_graph(module, None)
    return names[0]


def _needs_persistence(thing: Any) -> bool:
    """Beside another graph, such a factory is most often the helper that made it."""
    roles = {} if is_graph(thing) else roles_of(thing, Call())
    return any(role in ("checkpointer", "store") and is_required(thing, name) for name, role in roles.items())


def _looks_like_factory(name: str, thing: Any) -> bool:
    if not inspect.isfunction(thing):
        return False
    returns = str(thing.__annotations__.get("return", ""))
    return "Graph" in returns or "Pregel" in returns or name.lower().endswith(_FACTORY_WORDS)


def _members(owner: Any) -> list[str]:
    """The graphs and factories of an object or a class, found without running its properties."""
    members = {name: inspect.getattr_static(owner, name, None) for name in dir(owner) if not name.startswith("_")}
    return [
        name
        for name, member in members.items()
        if is_graph(member) or _looks_like_factory(name, getattr(member, "fget", member))
    ]


def no_graph(module: ModuleType | None, expression: str | None, found: Any = None) -> Refused:
    """`found` is what the expression led to."""
    if module is None:
        return Refused(
            "That is not a graph. Pass a compiled graph, a StateGraph, or a target such as 'agent.py:graph'."
        )
    where = getattr(module, "__file__", None) or module.__name__
    names = graphs_in(module)
    listing = f"Its graphs: {', '.join(names)}. Name one after a colon." if names else "It defines no graph."
    if expression is None:
        return Refused(f"{where}: {listing}")
    if members := _members(found):
        owner = f"{expression}()" if isinstance(found, type) else expression
        listing = f"Try {' or '.join(f'{owner}.{name}' for name in members)}."
    elif found is not None:
        listing = f"It gives a value of type {type(found).__name__}. {listing}"
    elif not expression.isidentifier() or getattr(module, expression, None) is not None:
        listing = f"It gives None. {listing}"
    return Refused(f"{expression!r} in {where} is not a graph. {listing}")
