"""Makes a target's calls, awaits and enters what they give, and compiles it."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from statereel.engine.loading.definition import Definition, attribute_of
from statereel.engine.loading.event_loop import EventLoop
from statereel.engine.loading.factories import Role, filled, is_factory, is_manager, is_required, roles_of
from statereel.engine.loading.finding import no_graph
from statereel.errors import Refused
from statereel.target_syntax import Call


class Build:
    """One building of a graph. What it enters stays open until `stack` closes."""

    def __init__(
        self, definition: Definition, supplies: dict[Role, Callable[[], Any]], loop: EventLoop, stack: ExitStack
    ) -> None:
        self._origin, self._supplies, self._loop, self._stack = definition, supplies, loop, stack
        self.roles: dict[str, Role] | None = None
        """None if no call was made; see `Definition.factory`."""
        self.awaited = False

    def graph(self) -> Pregel:
        definition = self._origin
        thing, calls = definition.thing, 0
        for part in deepcopy(definition.rest):  # a factory may change a list that it is given
            if isinstance(part, Call):
                thing = self._call(thing, part, key_prefix=f"{calls}.")
                calls += 1
            else:
                thing = self._loop.call(partial(attribute_of, thing, part))
        ends_in_call = bool(definition.rest) and isinstance(definition.rest[-1], Call)
        if is_factory(thing) and not ends_in_call:
            thing = self._call(thing, Call(), key_prefix="")
        thing = self._entered(self._awaited(thing))
        if isinstance(thing, StateGraph):
            thing = thing.compile()
        if not isinstance(thing, Pregel):
            raise no_graph(definition.module, definition.expression, thing)
        return thing

    def _call(self, function: Any, call: Call, key_prefix: str) -> Any:
        if not callable(function):
            raise Refused(
                f"{self._origin.expression} calls a {type(function).__name__}, which is not a function. "
                "Leave those parentheses out."
            )
        roles = roles_of(function, call)
        if "model" in roles and "model" not in self._supplies and is_required(function, "model"):
            raise self._no_model()
        self.roles = (self.roles or {}) | {key_prefix + name: role for name, role in roles.items()}
        call = filled(function, call, self._supplies)
        return self._awaited(self._loop.call(partial(function, *call.args, **call.kwargs)))

    def _no_model(self) -> Refused:
        definition = self._origin
        if definition.takes_model:
            return Refused(
                f"{definition.name} needs a model. Name an endpoint: --base-url and --model, or the app's switch."
            )
        return Refused(
            f"{definition.name} needs a model, which could not be seen before it was built. "
            "Annotate the class that each call in it returns, or make the calls in a function with a `model` parameter."
        )

    def _awaited(self, thing: Any) -> Any:
        if not inspect.isawaitable(thing):
            return thing
        self.awaited = True
        return self._loop.run(thing)

    def _entered(self, thing: Any) -> Any:
        if hasattr(type(thing), "__aenter__"):
            self.awaited = True
            return self._stack.enter_context(self._loop.enter(thing))
        if is_manager(thing):
            entered = ExitStack()
            self._stack.callback(self._loop.call, entered.close)
            return self._loop.call(partial(entered.enter_context, thing))
        return thing
