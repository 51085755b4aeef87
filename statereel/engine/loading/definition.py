"""A target, imported but not yet built."""

import inspect
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import ModuleType
from typing import Any

from statereel.engine.loading.event_loop import current_loop
from statereel.engine.loading.factories import Role, is_factory, is_graph, is_manager, is_required, roles_of
from statereel.engine.loading.finding import default_graph, no_graph, targets_in
from statereel.engine.loading.importing import import_target, one_graph, users_code
from statereel.errors import unknown
from statereel.model.records import Target
from statereel.target_syntax import Call, Part, parse_expression


@dataclass
class Definition:
    """A target's object before it is built, or the graph object that a program handed over."""

    thing: Any
    target: Target | None = None
    module: ModuleType | None = None
    expression: str | None = None
    """What leads from the module to the graph, as the target or its langgraph.json has it."""
    rest: list[Part] = field(default_factory=list)
    """The part of that which leads on from `thing`. It starts with a call, so it waits for the settings."""
    called: dict[str, Role] | None = None
    """Once it is built: what its factories' parameters were given. See `factory`."""

    @classmethod
    def of(cls, target: Target) -> "Definition":
        return current_loop().call(partial(cls._imported, one_graph(target)))

    @classmethod
    def _imported(cls, target: Target) -> "Definition":
        module, expression = import_target(target)
        expression = expression or default_graph(module)
        first, *rest = parse_expression(expression)
        with users_code(f"Reading {expression}"):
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
    def parts(self) -> list[Part]:
        """`rest`, with the call that a bare factory stands for."""
        return [Call()] if not self.rest and is_factory(self.thing) else self.rest

    @property
    def factory(self) -> dict[str, str] | None:
        """Each parameter with its role. For a call written in the target, the key is "<call's number>.<name>"."""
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

    def _foreseen_calls(self) -> list[tuple[Any, Call]]:
        """The calls that building will make, as far as classes and return annotations tell without making any."""
        calls, thing, is_instance = [], self.thing, False
        for part in self.parts:
            if isinstance(part, Call):
                calls.append((thing, part))
                thing, is_instance = _class_made_by(thing), True
            else:
                thing, is_instance = _member_of(thing, part) if is_instance else None, False
        if not is_instance and is_factory(thing):
            calls.append((thing, Call()))
        return calls

    @property
    def guide(self) -> dict[str, Any]:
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
    """A method with the signature that it has on an instance."""
    if kind is None:
        return None
    member = inspect.getattr_static(kind, name, None)
    if inspect.isfunction(member):
        return member.__get__(object())
    return getattr(kind, name) if isinstance(member, staticmethod | classmethod) else None


def attribute_of(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        if name in dir(owner):
            raise  # from inside a property
        public = [known for known in dir(owner) if not known.startswith("_")]
        raise unknown(f"attribute of {getattr(owner, '__name__', type(owner).__name__)} named", name, public) from None


def list_graphs(target: Target) -> list[Target]:
    """The graphs of a file or a module, or the one that the target names."""
    if target.attribute:
        Definition.of(target)  # refuses what is no graph
        return [target]
    module, _ = current_loop().call(partial(import_target, target))
    return targets_in(module, target)
