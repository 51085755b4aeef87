"""From a target to a compiled graph, whichever form its author gave it."""

import atexit
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from types import ModuleType
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from statereel.adapter.nodes import ServerRuntime
from statereel.engine.loading.importing import import_target, one_graph, users_code
from statereel.engine.loading.models import chat_model
from statereel.engine.loading.stores import supplied_store
from statereel.engine.loading.survey import needs_async, needs_store
from statereel.engine.loading.variables import advising_on
from statereel.errors import Refused
from statereel.model.records import Endpoint, Target
from statereel.targets import is_project

_FACTORY_WORDS = ("graph", "agent", "workflow")


@dataclass
class Settings:
    """What a graph is built and called with."""

    context: Any = None
    config: dict[str, Any] = field(default_factory=dict)
    endpoint: Endpoint | None = None
    api_key: str | None = None
    call_config: dict[str, Any] = field(default_factory=dict)
    """The rest of the RunnableConfig, such as `metadata` and `recursion_limit`; `config` is its `configurable`."""
    memory: Any = None
    """What a store that we supply holds at first; see `supplied_store`."""


@dataclass
class Origin:
    """A target's object before it is built, or the graph object that a program handed over."""

    thing: Any
    target: Target | None = None
    module: ModuleType | None = None

    @classmethod
    def of(cls, target: Target) -> "Origin":
        target = one_graph(target)
        module, attribute = import_target(target)
        names = graphs_in(module)
        if attribute is None and (len(names) == 1 or "graph" in names):
            attribute = names[0] if len(names) == 1 else "graph"
        thing = getattr(module, attribute, None) if attribute else None
        if not (isinstance(thing, Pregel | StateGraph) or callable(thing) or _is_manager(thing)):
            raise _no_graph(target, module, attribute)
        return cls(thing, target, module)

    @property
    def name(self) -> str:
        return self.target.name if self.target else str(getattr(self.thing, "name", None) or "graph")

    @property
    def takes_model(self) -> bool:
        return "model" in _parameters(self.thing)

    @property
    def factory(self) -> dict[str, str] | None:
        thing = self.thing
        if not callable(thing) or isinstance(thing, Pregel | StateGraph | type) or _is_manager(thing):
            return None
        return {name: _role(parameter) or "" for name, parameter in _parameters(thing).items()}

    @property
    def needs_model(self) -> bool:
        return self.takes_model and _parameters(self.thing)["model"].default is inspect.Parameter.empty

    @property
    def guide(self) -> dict[str, Any]:
        guide = getattr(self.module, "GUIDE", None)
        return guide if isinstance(guide, dict) else {}


@dataclass
class Loaded:
    graph: Pregel
    is_async: bool
    store: BaseStore | None
    portal: BlockingPortal | None
    supplies_store: bool = False
    """The store is ours, not the graph's own."""

    def call(self, runnable: Any, *args: Any, **kwargs: Any) -> Any:
        """`invoke`, or `ainvoke` where the graph has async-only parts."""
        if not self.is_async:
            return runnable.invoke(*args, **kwargs)
        return (self.portal or _portal()).call(_awaited, runnable.ainvoke(*args, **kwargs))


def list_graphs(target: Target) -> list[Target]:
    """The graphs of a file or a module, or the one that the target names."""
    if target.attribute:
        Origin.of(target)  # refuses what is no graph
        return [target]
    module, _ = import_target(target)
    names = graphs_in(module)
    if not names:
        raise _no_graph(target, module, None)
    return [replace(target, name=f"{target.name}:{name}", attribute=name) for name in names]


def graphs_in(module: ModuleType) -> list[str]:
    public = {name: thing for name, thing in vars(module).items() if not name.startswith("_")}
    builders = [getattr(thing, "builder", None) for thing in public.values() if isinstance(thing, Pregel)]
    return [
        name
        for name, thing in public.items()
        if isinstance(thing, Pregel)
        or (isinstance(thing, StateGraph) and thing not in builders)
        or (getattr(thing, "__module__", None) == module.__name__ and _looks_like_factory(name, thing))
    ]


def _looks_like_factory(name: str, thing: Any) -> bool:
    if not inspect.isfunction(thing) or not all(map(_role, _parameters(thing).values())):
        return False
    returns = str(thing.__annotations__.get("return", ""))
    return "Graph" in returns or "Pregel" in returns or name.lower().endswith(_FACTORY_WORDS)


def _no_graph(target: Target | None, module: ModuleType | None, attribute: str | None) -> Refused:
    if target is None or module is None:
        return Refused(
            "That is not a graph. Pass a compiled graph, a StateGraph, or a target such as 'agent.py:graph'."
        )
    names = graphs_in(module)
    where = getattr(module, "__file__", None) or module.__name__
    listing = f"Its graphs: {', '.join(names)}. Name one after a colon." if names else "It defines no graph."
    return Refused(f"{attribute!r} in {where} is not a graph. {listing}" if attribute else f"{where}: {listing}")


def _is_manager(thing: Any) -> bool:
    return not isinstance(thing, type) and (hasattr(thing, "__enter__") or hasattr(thing, "__aenter__"))


def _parameters(thing: Any) -> dict[str, inspect.Parameter]:
    if isinstance(thing, Pregel | StateGraph | type) or _is_manager(thing) or not callable(thing):
        return {}
    try:
        found = inspect.signature(thing).parameters
    except (TypeError, ValueError):
        return {}
    return {name: p for name, p in found.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _role(parameter: inspect.Parameter) -> str | None:
    hint, name = str(parameter.annotation), parameter.name
    if name == "model":
        return "model"
    if "ServerRuntime" in hint or name == "runtime":
        return "runtime"
    if "RunnableConfig" in hint or name.strip("_") in ("config", "cfg", ""):
        return "config"
    return None if parameter.default is parameter.empty else "default"


@cache
def _portal() -> BlockingPortal:
    """One event loop for the life of the process: a module's async clients stay bound to their first."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(start_blocking_portal())


async def _awaited(work: Awaitable[Any]) -> Any:
    return await work


@contextmanager
def load(origin: Origin, settings: Settings, portal: BlockingPortal | None = None) -> Iterator[Loaded]:
    if settings.endpoint and not origin.takes_model:
        raise Refused(
            f"{origin.name} takes no model, so the endpoint would be ignored. "
            "Leave it out, or make the target a function with a `model` parameter."
        )
    location = origin.target.location if origin.target else None
    with advising_on(origin.target), ExitStack() as stack:
        with users_code(f"Building {origin.name}"):
            supplied = supplied_store(origin.target, settings.memory)
            graph, awaited = _build(origin, settings, stack, lambda: portal or _portal(), supplied)
        served = location is not None and is_project(location)  # an Agent Server always gives a store
        store = graph.store
        if store is None and (served or needs_store(graph)):
            store = supplied
        yield Loaded(graph, awaited or needs_async(graph), store, portal, supplies_store=store is supplied)


def _build(
    origin: Origin,
    settings: Settings,
    stack: ExitStack,
    portal: Callable[[], BlockingPortal],
    store: BaseStore,
) -> tuple[Pregel, bool]:
    thing, awaited = origin.thing, False
    if origin.factory is not None:
        thing = thing(**_arguments(origin, settings, store))
    if inspect.isawaitable(thing):
        thing, awaited = portal().call(_awaited, thing), True
    if hasattr(type(thing), "__aenter__"):
        thing, awaited = stack.enter_context(portal().wrap_async_context_manager(thing)), True
    elif _is_manager(thing):
        thing = stack.enter_context(thing)
    if isinstance(thing, StateGraph):
        thing = thing.compile()
    if not isinstance(thing, Pregel):
        raise _no_graph(origin.target, origin.module, origin.target.attribute if origin.target else None)
    return thing, awaited


def _arguments(origin: Origin, settings: Settings, store: BaseStore) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    parameters = _parameters(origin.thing)
    for name, parameter in parameters.items():
        role = _role(parameter)
        if role == "config":
            arguments[name] = settings.call_config | {"configurable": dict(settings.config)}
        elif role == "runtime":
            arguments[name] = ServerRuntime(access_context="threads.create_run", store=store, context=settings.context)
        elif role == "model" and settings.endpoint:
            arguments[name] = chat_model(settings.endpoint, settings.api_key)
        elif role == "model" and parameter.default is parameter.empty:
            raise Refused(
                f"{origin.name} needs a model. Name an endpoint: --base-url and --model, or the app's switch."
            )
        elif role is None:
            raise _no_graph(origin.target, origin.module, origin.target.attribute if origin.target else None)
    return arguments
