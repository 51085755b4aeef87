"""Decides which nodes run after an edit, by calling the last step's routers again on the edited state."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from langgraph.channels import EphemeralValue
from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime
from pydantic import BaseModel

from statereel.codec.encoder import Encoder
from statereel.compat.channels import Bookkeeping, Channels, make_checkpoint
from statereel.compat.names import SENDS, TRIGGER, Writes
from statereel.compat.nodes import edge_count, routers_of, takes_runtime, unmapped_choice
from statereel.execution.call_settings import reusable_config
from statereel.execution.restore import restore_control, restore_value
from statereel.execution.store_overlay import StoreOverlays
from statereel.loading.load import GraphSettings, LoadedGraph
from statereel.model.records import Checkpoint, Route, Snapshot
from statereel.model.values import Ref, Values
from statereel.replay.outside_steps import NotRepeated, nothing_repeated


@dataclass
class Routing:
    """What is next after an edit."""

    routes: list[Route]
    bookkeeping: Bookkeeping
    note: str = ""
    """For the user: why the edit could not change what is next. Empty if it could."""
    as_node: str | None = None
    """The `as_node` with which `update_state` gives the same result, if there is one."""
    goto: list[Ref] = field(default_factory=list)


class EditRouter:
    """Calls a graph's routers outside a run. They cannot call a tool or write to the graph's own store."""

    def __init__(self, loaded: LoadedGraph, graph: Pregel, settings: GraphSettings, encoder: Encoder) -> None:
        self._loaded, self._graph, self._settings, self._encoder = loaded, graph, settings, encoder

    def after_edit(self, edited: Channels, snapshot: Snapshot, saved: Checkpoint, written: list[str]) -> Routing:
        """Returns the routing for the edited state. If a router raises, or the run had finished, it stays as it was."""
        kept = Routing(saved.routes, edited.bookkeeping())
        if not all(route.node in self._graph.nodes for route in saved.routes):
            return kept
        try:
            routes = self._ask(edited, snapshot.step, saved.routes)
        except Exception as error:
            if detour := self._detour(error, edited, snapshot.step, saved):
                routes = [replace(saved.routes[0], routed=detour.routed)]
                return Routing(routes, self._replay(saved, routes, kept.bookkeeping, edited), as_node=detour.node)
            cause = f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"
            cause = str(error) if isinstance(error, NotRepeated) else cause
            kept.note = (
                "" if saved.finished else f"The router could not decide ({cause}), so what is next stays as it was."
            )
            return kept
        if saved.finished and any(route.routed for route in routes):
            kept.note = "The run had finished, and an edit does not restart it. Send a follow-up to continue."
            return kept
        routing = replace(kept, routes=routes)
        if saved.before and not saved.finished:
            routing.bookkeeping = self._replay(saved, routes, kept.bookkeeping, edited)
        if self._update_state_agrees(edited, routes, written):
            routing.as_node, routing.goto = routes[0].node, self._goto(routes)
        return routing

    def _detour(self, error: Exception, edited: Channels, step: int, saved: Checkpoint) -> Route | None:
        """Finds a route when the router chose a node that its path map lacks.

        An agent's router does that once the user has typed a tool's result. The route is that of another node whose
        router makes the same choice, which `update_state` can use as `as_node`.
        """
        place = unmapped_choice(error)
        if place is None or saved.finished or not saved.before or len(saved.routes) != 1 or saved.routes[0].fixed:
            return None
        for node, branches in getattr(getattr(self._graph, "builder", None), "branches", {}).items():
            if node != saved.routes[0].node and any(place in (branch.ends or ()) for branch in branches.values()):
                with suppress(Exception):
                    [route] = self._ask(edited, step, [Route(node)])
                    if [key for key, _ in route.routed] == [TRIGGER + place]:
                        return route
        return None

    def _ask(self, edited: Channels, step: int, routes: list[Route]) -> list[Route]:
        """Calls each node's routers once, on the whole edited state."""
        asked: set[str] = set()
        fresh = []
        for route in routes:
            chosen: Writes = []
            if route.node not in asked:
                config: Any = edited.router_config(chosen, step, self._runtime(), self._settings.config)
                for router in routers_of(self._graph.nodes[route.node]):
                    with nothing_repeated(self._loaded.target):
                        self._loaded.call(router, None, reusable_config(self._settings.call_config) | config)
            asked.add(route.node)
            fresh.append(replace(route, routed=[(key, self._encoder.put(value, "send")) for key, value in chosen]))
        return fresh

    def _runtime(self) -> Runtime[Any]:
        schema, context = self._loaded.graph.context_schema, self._settings.context
        is_class = isinstance(schema, type) and (
            issubclass(schema, BaseModel) or hasattr(schema, "__dataclass_fields__")
        )
        store = self._loaded.store
        return Runtime(
            context=schema(**context) if schema and is_class and isinstance(context, dict) else context,
            store=store and (StoreOverlays(store, []).overlay_for(store) or store),  # asking again must write nothing
        )

    def _replay(self, saved: Checkpoint, routes: list[Route], now: Bookkeeping, edited: Channels) -> Bookkeeping:
        """Applies the step's routing writes again, so that joins and deferred nodes come out right."""
        assert saved.before is not None
        table = self._encoder.table
        control = Channels.restore(self._graph, make_checkpoint(saved.id, {}, restore_control(table, saved.before)))
        control.apply(self._graph, [(route.node, route.triggers, _live(table, route)) for route in routes])
        bookkeeping = control.bookkeeping()
        for key in edited.fields:
            bookkeeping.channels.pop(key, None)
            bookkeeping.channels |= {key: now.channels[key]} if key in now.channels else {}
            bookkeeping.versions |= {key: now.versions[key]} if key in now.versions else {}
        return bookkeeping

    def _update_state_agrees(self, edited: Channels, routes: list[Route], written: list[str]) -> bool:
        """Returns whether LangGraph's `update_state` would route this edit in the same way."""
        builder = getattr(self._graph, "builder", None)
        if builder is None or not routes or set(edited.fields_of_kind(EphemeralValue)) & edited.values().keys():
            return False
        node = routes[0].node
        if node == START and not set(written) <= set(builder.schemas[builder.input_schema]):
            return False
        branches = builder.branches.get(node, {}).values()
        return not any(map(takes_runtime, branches))

    def _goto(self, routes: list[Route]) -> list[Ref]:
        """Returns the nodes and Sends that `update_state`, as the first node, would not trigger by itself."""
        first = routes[0]
        own_gotos = first.fixed[: len(first.fixed) - edge_count(self._graph.nodes[first.node])]
        places = [*own_gotos, *(write for route in routes[1:] for write in (*route.fixed, *route.routed))]
        names = [key.removeprefix(TRIGGER) for key, _ in places if key.startswith(TRIGGER)]
        sends = [ref for key, ref in places if key == SENDS]
        return [*(self._encoder.table.add_json(name) for name in dict.fromkeys(names)), *sends]


def _live(table: Values, route: Route) -> Writes:
    return [(key, restore_value(table, "A Send payload", ref)) for key, ref in (*route.fixed, *route.routed)]
