"""From a target to a compiled graph that can be called, whichever form its author gave it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakSet

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore, PutOp

from statereel.adapter.hooks import install
from statereel.adapter.http_clients.in_process import served_by
from statereel.adapter.nodes import ServerRuntime, current_config
from statereel.engine.loading.building import Build
from statereel.engine.loading.definition import Definition
from statereel.engine.loading.event_loop import EventLoop, current_loop
from statereel.engine.loading.factories import Role
from statereel.engine.loading.importing import users_code
from statereel.engine.loading.local_server import LocalServer
from statereel.engine.loading.models import chat_model
from statereel.engine.loading.server_config import FOR_EXECUTION
from statereel.engine.loading.stores import SuppliedStore, supplied_store
from statereel.engine.loading.survey import needs_async, needs_store, needs_sync
from statereel.engine.loading.variables import advising_on
from statereel.errors import Refused
from statereel.model.records import Endpoint, Target
from statereel.targets import is_project

# A factory that keeps its graph hands it back with the store of an earlier load.
_our_stores: WeakSet[BaseStore] = WeakSet()


@dataclass
class Settings:
    """What a graph is built and called with."""

    context: Any = None
    config: dict[str, Any] = field(default_factory=dict)
    endpoint: Endpoint | None = None
    api_key: str | None = None
    call_config: dict[str, Any] = field(default_factory=dict)
    """The rest of the RunnableConfig, such as `metadata` and `recursion_limit`; `config` is its `configurable`."""
    memory: list[PutOp] | None = None
    """What a store that we supply holds at first; see `supplied_store`."""
    needs_store: bool = False
    """The graph is known to have had one."""
    thread_id: str = ""
    """The graph gets it unless `config` has one. Empty where the graph is built only to be described."""

    def runnable_config(self) -> Any:
        thread = {"thread_id": self.thread_id} if self.thread_id else {}
        return self.call_config | {"configurable": thread | self.config}


@dataclass
class Loaded:
    graph: Pregel
    is_async: bool
    store: BaseStore | None
    loop: EventLoop
    server: LocalServer
    target: Target | None = None

    def call(self, runnable: Any, *args: Any, **kwargs: Any) -> Any:
        """`invoke`, or `ainvoke` where the caller is async or the graph has async-only parts."""
        if self.is_async:
            return self.loop.run(runnable.ainvoke(*args, **kwargs))
        return runnable.invoke(*args, **kwargs)


@contextmanager
def load(definition: Definition, settings: Settings) -> Iterator[Loaded]:
    if settings.endpoint and not definition.takes_model:
        raise Refused(
            f"{definition.name} takes no model, so the endpoint would be ignored. "
            "Leave it out, or make the target a function with a `model` parameter."
        )
    install()
    loop = current_loop()
    with advising_on(definition.target), ExitStack() as stack:
        with users_code(f"Building {definition.name}"):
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
        yield Loaded(
            graph,
            is_async=build.awaited or needs_async(graph) or (loop.is_callers and not needs_sync(graph)),
            store=supplied if _gets_our_store(definition, graph, settings) else graph.store,
            loop=loop,
            server=server,
            target=definition.target,
        )


def _is_served(definition: Definition) -> bool:
    return definition.target is not None and is_project(definition.target.location)


def _factory_config(definition: Definition, settings: Settings) -> dict[str, Any]:
    if not isinstance(settings.config, dict):
        raise Refused('The config must be a JSON object, such as {"user_id": "7"}.')
    config: dict[str, Any] = settings.runnable_config()
    if not _is_served(definition):
        return config
    config["configurable"].setdefault(FOR_EXECUTION, bool(settings.thread_id))
    return config | {"tags": list(config.get("tags") or ()), "metadata": dict(config.get("metadata") or {})}


def _supplies(settings: Settings, config: dict[str, Any], store: BaseStore) -> dict[Role, Callable[[], Any]]:
    """How to make what a factory may ask for."""
    supplies: dict[Role, Callable[[], Any]] = {
        "config": lambda: config,
        "runtime": lambda: ServerRuntime(access_context="threads.create_run", store=store, context=settings.context),
        # The recorder takes its place in the graph, and so in the subgraphs that were compiled with it too.
        "checkpointer": InMemorySaver,
        "store": lambda: store,
    }
    if settings.endpoint:
        supplies["model"] = partial(chat_model, settings.endpoint, settings.api_key)
    return supplies


def _undo_seeding(store: BaseStore, memory: list[PutOp]) -> None:
    """A factory that seeds the store does so again on going on, over what the run has put or deleted since."""
    if isinstance(store, SuppliedStore):
        latest = {(put.namespace, put.key): put for put in memory}
        held = {(put.namespace, put.key): put for put in store.items()}
        store.batch([put for key, put in latest.items() if key in held and held[key] is not put])


def _gets_our_store(definition: Definition, graph: Pregel, settings: Settings) -> bool:
    if graph.store is not None:
        return any(graph.store is ours for ours in _our_stores)
    if _is_served(definition):
        return True  # an Agent Server always gives one
    return settings.needs_store or "store" in (definition.called or {}).values() or needs_store(graph)
