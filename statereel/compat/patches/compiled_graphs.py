"""Tells which graph a step loop belongs to, which the loop does not know, and when a graph is compiled."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

from langgraph.pregel import Pregel

from statereel.compat.loop import Loop

_called: WeakValueDictionary[int, Pregel] = WeakValueDictionary()


def watch_calls() -> None:
    """Call it once."""
    defaults = Pregel._defaults

    @wraps(defaults)
    def before_call(graph: Pregel, *args: Any, **kwargs: Any) -> Any:
        _called[id(graph.nodes)] = graph
        return defaults(graph, *args, **kwargs)

    Pregel._defaults = before_call  # type: ignore[method-assign, assignment]


def watch_compiling(compiled: Callable[[Pregel], None]) -> None:
    """Call it once. `compiled` must not raise."""
    validate = Pregel.validate

    @wraps(validate)
    def after_compiling(graph: Pregel) -> Any:
        result = validate(graph)
        compiled(graph)
        return result

    Pregel.validate = after_compiling  # type: ignore[method-assign, assignment]


def graph_of(loop: Loop) -> Pregel | None:
    return _called.get(id(loop.nodes))


def identity_of(graph: Pregel) -> Any:
    """An object that a graph shares with its copies, such as `with_config` makes, and with no other graph."""
    return next(iter(graph.nodes.values()), graph)
