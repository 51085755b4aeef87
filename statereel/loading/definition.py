"""A target that has been imported but not yet built.

This module finds the graphs in a user's module, and decides which parameters of a graph factory statereel fills
in.
"""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from types import ModuleType
from typing import Any, Literal

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from statereel.errors import Refused, unknown
from statereel.loading.event_loop import current_loop
from statereel.loading.importing import explaining_user_errors, import_target, one_graph
from statereel.model.records import Target
from statereel.project.targets import TargetCall, TargetPart, parse_expression

# The parameters of a factory

Role = Literal["model", "config", "runtime", "checkpointer", "store", "default", "missing"]

_SAVER_TYPE = re.compile(r"(Saver|Checkpointer)\b")
_STORE_TYPE = re.compile(r"langgraph\.store\.|\b(Base|InMemory|(Async)?(Postgres|Sqlite|Redis))Store\b")
_ANY_TYPE = re.compile(r"\b(_empty|Any|object)\b")
_CONTAINER_TYPE = re.compile(r"\b(Callable|dict|list|type|Mapping|Sequence)\[", re.IGNORECASE)


def is_graph(thing: Any) -> bool:
    return isinstance(thing, Pregel | StateGraph)


def is_manager(thing: Any) -> bool:
    """Whether this is a context manager, sync or async."""
    return hasattr(type(thing), "__enter__") or hasattr(type(thing), "__aenter__")


def is_factory(thing: Any) -> bool:
    """Whether a target that names this object without parentheses means that it should be called."""
    return callable(thing) and not (is_graph(thing) or is_manager(thing) or isinstance(thing, type))


def roles_of(function: Any, call: TargetCall) -> dict[str, Role]:
    """Decides what statereel passes for each parameter that the target's call leaves out."""
    signature = _signature(function)
    if signature is None:
        return {}
    try:
        given = signature.bind_partial(*call.args, **call.kwargs).arguments
    except TypeError as error:
        names = ", ".join(signature.parameters) or "none"
        raise Refused(
            f"The target's arguments do not fit {_name(function)}: {error}. Its parameters: {names}."
        ) from None
    return {
        name: _role(parameter, in_constructor=isinstance(function, type))
        for name, parameter in signature.parameters.items()
        if name not in given and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def is_required(function: Any, name: str) -> bool:
    return inspect.signature(function).parameters[name].default is inspect.Parameter.empty


def fill_arguments(function: Any, call: TargetCall, supplies: dict[Role, Callable[[], Any]]) -> TargetCall:
    """Returns the call with a value added for each parameter whose role is in `supplies`.

    Raises `Refused` if a required parameter would still have no value.
    """
    roles = roles_of(function, call)
    if missing := [name for name, role in roles.items() if role == "missing"]:
        example = ", ".join(f'{name}="…"' for name in missing)
        raise Refused(
            f"{_name(function)} is not a graph, and a call of it needs {', '.join(missing)}. Give literal arguments "
            f"in the target, as in {_name(function)}({example}), or name a function of your own that makes the call."
        )
    return TargetCall(
        call.args, call.kwargs | {name: supplies[role]() for name, role in roles.items() if role in supplies}
    )


def _name(function: Any) -> str:
    return getattr(function, "__name__", None) or "the factory"


def _signature(function: Any) -> inspect.Signature | None:
    with suppress(Exception):  # a postponed annotation may name what only a type checker imports
        return inspect.signature(function, eval_str=True)
    with suppress(TypeError, ValueError):  # some built-ins have none
        return inspect.signature(function)
    return None


def _role(parameter: inspect.Parameter, in_constructor: bool) -> Role:
    hint, name = str(parameter.annotation), parameter.name
    unfilled: Role = "missing" if parameter.default is parameter.empty else "default"
    if parameter.kind is parameter.POSITIONAL_ONLY:
        return unfilled
    if name == "model":
        return "model"
    # A class's `config` or `runtime` is most often a settings object of its own, so the name is not enough.
    if "ServerRuntime" in hint or (name == "runtime" and not in_constructor):
        return "runtime"
    if "RunnableConfig" in hint or (name.strip("_") in ("config", "cfg", "") and not in_constructor):
        return "config"
    # A default other than None is the author's choice of checkpointer or store, or a flag.
    if (unfilled == "default" and parameter.default is not None) or _CONTAINER_TYPE.search(hint):
        return unfilled
    is_untyped = bool(_ANY_TYPE.search(hint))
    if _SAVER_TYPE.search(hint) or (name == "checkpointer" and is_untyped):
        return "checkpointer"
    # langchain-core has a BaseStore too, for documents.
    if (_STORE_TYPE.search(hint) and "langchain_core" not in hint) or (name == "store" and is_untyped):
        return "store"
    return unfilled


# Finding the graphs in a module

_FACTORY_WORDS = ("graph", "agent", "workflow")


def graphs_in(module: ModuleType) -> list[str]:
    """Returns the names of a module's graphs, and of its graph factories that need no arguments from the user."""
    public = {name: thing for name, thing in vars(module).items() if not name.startswith("_")}
    builders = [getattr(thing, "builder", None) for thing in public.values() if isinstance(thing, Pregel)]

    def is_listed(name: str, thing: Any) -> bool:
        if is_graph(thing):
            return thing not in builders
        if not _looks_like_factory(name, thing) or thing.__module__ != module.__name__:
            return False
        return "missing" not in roles_of(thing, TargetCall()).values()

    return [name for name, thing in public.items() if is_listed(name, thing)]


def targets_in(module: ModuleType, target: Target) -> list[Target]:
    names = graphs_in(module)
    if not names:
        raise no_graph(module, None)
    return [replace(target, name=f"{target.name}:{name}", attribute=name) for name in names]


def default_graph(module: ModuleType) -> str:
    """Chooses the graph for a target that has nothing after its colon."""
    names = graphs_in(module)
    if "graph" in names:
        return "graph"
    if len(names) > 1:
        names = [name for name in names if not _needs_persistence(getattr(module, name))]
    if len(names) != 1:
        raise no_graph(module, None)
    return names[0]


def _needs_persistence(thing: Any) -> bool:
    """Whether a factory requires a checkpointer or a store. Beside another graph, it is usually the helper that
    built that graph.
    """
    roles = {} if is_graph(thing) else roles_of(thing, TargetCall())
    return any(role in ("checkpointer", "store") and is_required(thing, name) for name, role in roles.items())


def _looks_like_factory(name: str, thing: Any) -> bool:
    if not inspect.isfunction(thing):
        return False
    returns = str(thing.__annotations__.get("return", ""))
    return "Graph" in returns or "Pregel" in returns or name.lower().endswith(_FACTORY_WORDS)


def _members(owner: Any) -> list[str]:
    """Returns the names of the graphs and factories on an object or a class, without running its properties."""
    members = {name: inspect.getattr_static(owner, name, None) for name in dir(owner) if not name.startswith("_")}
    return [
        name
        for name, member in members.items()
        if is_graph(member) or _looks_like_factory(name, getattr(member, "fget", member))
    ]


def no_graph(module: ModuleType | None, expression: str | None, found: Any = None) -> Refused:
    """Returns the error for a target that names no graph, with the names that would work. `found` is what it did
    name.
    """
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


# The imported target


@dataclass
class Definition:
    """The object that a target names, before it is built; or a graph object that was passed to the Python API."""

    thing: Any
    target: Target | None = None
    module: ModuleType | None = None
    expression: str | None = None
    """The text after the colon in the target or its langgraph.json, such as `Agent("a").build`."""
    rest: list[TargetPart] = field(default_factory=list)
    """What remains of the expression after `thing`. It starts with a call, which needs the settings first."""
    called: dict[str, Role] | None = None
    """Set once the graph is built: the role of each factory parameter. See `factory`."""

    @classmethod
    def of(cls, target: Target) -> "Definition":
        """Imports a target. Raises `Refused` if that fails, or if the target names nothing that can become a graph."""
        return current_loop().call(partial(cls._imported, one_graph(target)))

    @classmethod
    def _imported(cls, target: Target) -> "Definition":
        module, expression = import_target(target)
        expression = expression or default_graph(module)
        first, *rest = parse_expression(expression)
        with explaining_user_errors(f"Reading {expression}"):
            thing = getattr(module, str(first), None)
            if thing is None:
                raise no_graph(module, str(first))
            while rest and isinstance(rest[0], str):
                thing = attribute_of(thing, str(rest.pop(0)))
        if not rest and not (is_graph(thing) or is_factory(thing) or is_manager(thing)):
            raise no_graph(module, expression, thing)
        return cls(thing, target=target, module=module, expression=expression, rest=rest)

    @property
    def name(self) -> str:
        return self.target.name if self.target else str(getattr(self.thing, "name", None) or "graph")

    @property
    def parts(self) -> list[TargetPart]:
        """Returns `rest`, or a call without arguments if the target names a factory without parentheses."""
        return [TargetCall()] if not self.rest and is_factory(self.thing) else self.rest

    @property
    def factory(self) -> dict[str, str] | None:
        """Each parameter's role. For a call written in the target, the key is "<call's
        number>.<name>".
        """
        return None if self.called is None else dict(self.called)

    @property
    def takes_model(self) -> bool:
        return bool(self._model_takers)

    @property
    def needs_model(self) -> bool:
        return any(is_required(function, "model") for function in self._model_takers)

    @cached_property
    def _model_takers(self) -> list[Any]:
        return [function for function, call in self._foreseen_calls() if "model" in roles_of(function, call)]

    def _foreseen_calls(self) -> list[tuple[Any, TargetCall]]:
        """Predicts the calls that building will make, from classes and return annotations, without making any."""
        calls, thing, is_instance = [], self.thing, False
        for part in self.parts:
            if isinstance(part, TargetCall):
                calls.append((thing, part))
                thing, is_instance = _class_made_by(thing), True
            else:
                thing, is_instance = _member_of(thing, part) if is_instance else None, False
        if not is_instance and is_factory(thing):
            calls.append((thing, TargetCall()))
        return calls

    @property
    def guide(self) -> dict[str, Any]:
        """The module's `GUIDE` dict, with its example input and "Try this" steps. Empty if it has none."""
        guide = getattr(self.module, "GUIDE", None)
        return guide if isinstance(guide, dict) else {}


def _class_made_by(function: Any) -> type | None:
    if isinstance(function, type):
        return function
    if isinstance(owner := getattr(function, "__self__", None), type):
        return owner  # a class method, most often another constructor
    returned = getattr(function, "__annotations__", {}).get("return")
    if isinstance(returned, str):
        returned = getattr(inspect.unwrap(function), "__globals__", {}).get(returned)
    return returned if isinstance(returned, type) else None


def _member_of(kind: type | None, name: str) -> Any:
    """Returns a class's method, with the signature that it has on an instance."""
    if kind is None:
        return None
    member = inspect.getattr_static(kind, name, None)
    if inspect.isfunction(member):
        return member.__get__(object())
    return getattr(kind, name) if isinstance(member, staticmethod | classmethod) else None


def attribute_of(owner: Any, name: str) -> Any:
    """As `getattr`, but a missing attribute raises `Refused` with the nearest names."""
    try:
        return getattr(owner, name)
    except AttributeError:
        if name in dir(owner):
            raise  # from inside a property
        public = [known for known in dir(owner) if not known.startswith("_")]
        raise unknown(f"attribute of {getattr(owner, '__name__', type(owner).__name__)} named", name, public) from None


def list_graphs(target: Target) -> list[Target]:
    """Returns a target for each graph in a file or module, or only the graph that the target names."""
    if target.attribute:
        Definition.of(target)  # raises if it is not a graph
        return [target]
    module, _ = current_loop().call(partial(import_target, target))
    return targets_in(module, target)
