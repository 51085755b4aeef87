"""Builds a compiled graph from an imported target, and decides how to call it.

Whether a graph needs `ainvoke` or a store is decided by inspecting it. Trying it and retrying would repeat side
effects.
"""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any
from weakref import WeakSet

from langchain_core.runnables import Runnable, RunnableLambda, RunnableWithFallbacks
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore, PutOp

from statereel.base.user_code import is_users_file
from statereel.compat.http.exchange import served_by
from statereel.compat.nodes import NodeFunction, ServerRuntime, ToolNode, current_config, injected_state
from statereel.compat.patches.install import install
from statereel.compat.versions import timeout_of
from statereel.errors import Refused
from statereel.loading.default_store import SuppliedStore, supplied_store
from statereel.loading.definition import (
    Definition,
    Role,
    attribute_of,
    fill_arguments,
    is_factory,
    is_manager,
    is_required,
    no_graph,
    roles_of,
)
from statereel.loading.dev_server import FOR_EXECUTION, LocalServer
from statereel.loading.endpoint_model import NamedModel
from statereel.loading.event_loop import EventLoop, current_loop
from statereel.loading.importing import advising_on, explaining_user_errors
from statereel.model.records import Target
from statereel.model.request_changes import STAND_IN_ENDPOINT, RequestChange
from statereel.project.targets import TargetCall, is_project

# Building


class Build:
    """Builds one graph: makes the target's calls, awaits or enters their results, and compiles a `StateGraph`.

    A context manager that it enters stays open until `stack` closes.
    """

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
            if isinstance(part, TargetCall):
                thing = self._call(thing, part, key_prefix=f"{calls}.")
                calls += 1
            else:
                thing = self._loop.call(partial(attribute_of, thing, part))
        ends_in_call = bool(definition.rest) and isinstance(definition.rest[-1], TargetCall)
        if is_factory(thing) and not ends_in_call:
            thing = self._call(thing, TargetCall(), key_prefix="")
        thing = self._entered(self._awaited(thing))
        if isinstance(thing, StateGraph):
            thing = thing.compile()
        if not isinstance(thing, Pregel):
            raise no_graph(definition.module, definition.expression, thing)
        return thing

    def _call(self, function: Any, call: TargetCall, key_prefix: str) -> Any:
        if not callable(function):
            raise Refused(
                f"{self._origin.expression} calls a {type(function).__name__}, which is not a function. "
                "Leave those parentheses out."
            )
        roles = roles_of(function, call)
        if "model" in roles and "model" not in self._supplies and is_required(function, "model"):
            raise self._no_model()
        self.roles = (self.roles or {}) | {key_prefix + name: role for name, role in roles.items()}
        call = fill_arguments(function, call, self._supplies)
        return self._awaited(self._loop.call(partial(function, *call.args, **call.kwargs)))

    def _no_model(self) -> Refused:
        definition = self._origin
        if definition.takes_model:
            return Refused(
                f"{definition.name} needs a model. Name one with --model and --base-url, or under Model in the app."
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


# What a graph needs in order to run

_MOST_PARTS = 20_000
# What a subclass of a tool, a chat model or any Runnable writes: the sync method, and its async twin.
_METHOD_PAIRS = {"_run": "_arun", "_generate": "_agenerate", "invoke": "ainvoke"}


def _inside(part: Any) -> list[Any]:
    """Returns the objects directly inside one part of a graph that may hold the user's code."""
    if isinstance(part, Pregel):
        branches = getattr(getattr(part, "builder", None), "branches", {})
        routers = [branch.path for named in branches.values() for branch in named.values()]
        nodes = part.nodes.values()
        return [
            *(node.bound for node in nodes),
            *(graph for node in nodes for graph in node.subgraphs),
            *routers,
        ]
    if isinstance(part, ToolNode):
        return [
            *part.tools_by_name.values(),
            *(value for value in vars(part).values() if inspect.isroutine(value)),
        ]
    if isinstance(part, RunnableWithFallbacks):
        return list(part.runnables)
    if isinstance(part, BaseTool | Runnable):
        return [getattr(part, name, None) for name in ("func", "afunc", "coroutine", "steps", "bound")]
    if isinstance(part, partial):
        return [part.func, *part.args]
    if inspect.ismethod(part):
        return [part.__self__, part.__func__]
    if inspect.isfunction(part):
        found = []
        for cell in part.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                found.append(cell.cell_contents)
        return [*found, getattr(part, "__wrapped__", None)]
    return list(part[:100]) if isinstance(part, list | tuple) else []


def _parts(graph: Pregel) -> Iterator[Any]:
    """Yields every node, router, tool and middleware. `create_agent` keeps its middleware only in closures."""
    seen: dict[int, Any] = {}
    todo: list[Any] = [graph]
    while todo and len(seen) < _MOST_PARTS:
        part = todo.pop()
        if id(part) not in seen:
            seen[id(part)] = part
            yield part
            todo += _inside(part)


def _is_stub(method: Any) -> bool:
    """Whether a method only raises or does nothing, as one does that exists only because its base class demands it."""
    if not inspect.isfunction(method):
        return method is None
    code = inspect.unwrap(method).__code__
    can_return = any(instruction.opname.startswith("RETURN") for instruction in dis.get_instructions(code))
    is_empty = all(
        instruction.opname in ("RESUME", "NOP", "RETURN_VALUE")
        or (instruction.opname.endswith("_CONST") and instruction.argval is None)
        for instruction in dis.get_instructions(code)
    )
    return is_empty or not can_return


@cache
def _has_only_async_methods(kind: type) -> bool:
    for sync, twin in _METHOD_PAIRS.items():
        owner = next((base for base in kind.__mro__ if twin in vars(base)), None)
        # LangChain's own twins only hand the sync method to a thread.
        if owner and not owner.__module__.startswith("langchain_core.") and _is_stub(getattr(kind, sync, None)):
            return True
    return False


def _async_only(part: Any) -> bool:
    kind: type = type(part)
    if isinstance(part, Runnable) and _has_only_async_methods(kind):
        return True
    if isinstance(part, NodeFunction | RunnableLambda):
        return getattr(part, "func", None) is None
    if isinstance(part, BaseTool):
        return bool(getattr(part, "coroutine", None)) and getattr(part, "func", None) is None
    if isinstance(part, Pregel):
        return any(timeout_of(node) for node in part.nodes.values())  # LangGraph times out async nodes only
    own = _own_wrappers(part)
    return any(name.startswith("a") and name[1:] not in own for name in own)


def _own_wrappers(part: Any) -> set[str]:
    """Returns the `wrap_` hooks that a middleware defines. Unlike its other hooks, each works only sync or only
    async.
    """
    types = sys.modules.get("langchain.agents.middleware.types")
    if types is None or not isinstance(part, types.AgentMiddleware):
        return set()
    names = [name for name in dir(types.AgentMiddleware) if "wrap_" in name]
    return {name for name in names if getattr(type(part), name) is not getattr(types.AgentMiddleware, name)}


def needs_async(graph: Pregel) -> bool:
    """Whether some part of the graph works only under `ainvoke`."""
    return any(map(_async_only, _parts(graph)))


def needs_sync(graph: Pregel) -> bool:
    """Whether some middleware of the graph works only under `invoke`."""
    return any(
        not name.startswith("a") and f"a{name}" not in own for own in map(_own_wrappers, _parts(graph)) for name in own
    )


def _uses_store(part: Any) -> bool:
    if isinstance(part, ToolNode):
        return any(injected_state(part, name)[2] for name in part.tools_by_name)
    if not inspect.isfunction(part) or not is_users_file(part.__code__.co_filename):
        return False
    code = part.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return "store" in parameters or "get_store" in code.co_names or ("store" in code.co_names and len(parameters) > 0)


def needs_store(graph: Pregel) -> bool:
    """Whether a node or a tool appears to use the long-term store."""
    return any(map(_uses_store, _parts(graph)))


# Loading

# A factory that caches its graph returns it with the store that an earlier load supplied.
_our_stores: WeakSet[BaseStore] = WeakSet()


@dataclass
class GraphSettings:
    """What a graph is built and called with."""

    context: Any = None
    config: dict[str, Any] = field(default_factory=dict)
    model: NamedModel | None = None
    """The model to use in place of the graph's own. A factory's `model` parameter gets it."""
    request_changes: list[RequestChange] = field(default_factory=list)
    call_config: dict[str, Any] = field(default_factory=dict)
    """The rest of the RunnableConfig, such as `metadata` and `recursion_limit`; `config` is its `configurable`."""
    memory: list[PutOp] | None = None
    """The initial items of the store that statereel supplies; see `supplied_store`."""
    needs_store: bool = False
    """True if an earlier run of this graph had a store."""
    thread_id: str = ""
    """Used unless `config` has a thread id. Empty when the graph is built only to be described."""

    @staticmethod
    def without_calls(definition: Definition) -> "GraphSettings":
        """Returns the settings for building a graph whose model will not be called."""
        return GraphSettings(model=NamedModel(STAND_IN_ENDPOINT, None) if definition.needs_model else None)

    def runnable_config(self) -> Any:
        thread = {"thread_id": self.thread_id} if self.thread_id else {}
        return self.call_config | {"configurable": thread | self.config}


@dataclass
class LoadedGraph:
    """A compiled graph that is ready to be called, with its store and its event loop."""

    graph: Pregel
    is_async: bool
    store: BaseStore | None
    loop: EventLoop
    server: LocalServer
    target: Target | None = None

    def call(self, runnable: Any, *args: Any, **kwargs: Any) -> Any:
        """Calls `invoke`, or `ainvoke` if the caller is async or the graph has async-only parts."""
        if self.is_async:
            return self.loop.run(runnable.ainvoke(*args, **kwargs))
        return runnable.invoke(*args, **kwargs)


@contextmanager
def load(definition: Definition, settings: GraphSettings) -> Iterator[LoadedGraph]:
    """Builds the graph, and keeps open whatever its factory opened until the block ends.

    Raises `Refused` if the graph cannot be built with these settings.
    """
    install()
    loop = current_loop()
    with advising_on(definition.target), ExitStack() as stack:
        with explaining_user_errors(f"Building {definition.name}"):
            supplied = loop.call(partial(supplied_store, definition, settings.memory))
            _our_stores.add(supplied)
            config = _factory_config(definition, settings)
            server = LocalServer(supplied, config["configurable"])
            stack.enter_context(served_by(server))
            build = Build(definition, _supplies(settings, config, supplied), loop, stack)
            with current_config(config, supplied) if _is_served(definition) else nullcontext():
                graph = build.graph()
            _undo_seeding(supplied, settings.memory or [])
        definition.called = build.roles
        yield LoadedGraph(
            graph,
            is_async=build.awaited or needs_async(graph) or (loop.is_callers and not needs_sync(graph)),
            store=supplied if _gets_our_store(definition, graph, settings) else graph.store,
            loop=loop,
            server=server,
            target=definition.target,
        )


def _is_served(definition: Definition) -> bool:
    """Whether the graph comes from a langgraph.json, and so expects what an Agent Server provides."""
    return definition.target is not None and is_project(definition.target.location)


def _factory_config(definition: Definition, settings: GraphSettings) -> dict[str, Any]:
    if not isinstance(settings.config, dict):
        raise Refused('The config must be a JSON object, such as {"user_id": "7"}.')
    config: dict[str, Any] = settings.runnable_config()
    if not _is_served(definition):
        return config
    config["configurable"].setdefault(FOR_EXECUTION, bool(settings.thread_id))
    return config | {"tags": list(config.get("tags") or ()), "metadata": dict(config.get("metadata") or {})}


def _supplies(settings: GraphSettings, config: dict[str, Any], store: BaseStore) -> dict[Role, Callable[[], Any]]:
    """Returns a function for each kind of argument that a factory may ask for."""
    supplies: dict[Role, Callable[[], Any]] = {
        "config": lambda: config,
        "runtime": lambda: ServerRuntime(access_context="threads.create_run", store=store, context=settings.context),
        # The recorder takes its place in the graph, and so in the subgraphs that were compiled with it too.
        "checkpointer": InMemorySaver,
        "store": lambda: store,
    }
    if settings.model:
        supplies["model"] = settings.model.for_factory
    return supplies


def _undo_seeding(store: BaseStore, memory: list[PutOp]) -> None:
    """Restores the run's own puts and deletes. A factory that seeds the store overwrites them each time it is
    called.
    """
    if isinstance(store, SuppliedStore):
        latest = {(put.namespace, put.key): put for put in memory}
        held = {(put.namespace, put.key): put for put in store.items()}
        store.batch([put for key, put in latest.items() if key in held and held[key] is not put])


def _gets_our_store(definition: Definition, graph: Pregel, settings: GraphSettings) -> bool:
    if graph.store is not None:
        return any(graph.store is ours for ours in _our_stores)
    if _is_served(definition):
        return True  # an Agent Server always gives one
    return settings.needs_store or "store" in (definition.called or {}).values() or needs_store(graph)
