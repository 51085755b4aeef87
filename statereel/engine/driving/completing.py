"""Works out, from the attached graph, what an Agent Server leaves out of a checkpoint."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args, get_origin

from langchain_core.messages import BaseMessage
from langgraph.constants import START
from langgraph.pregel import Pregel
from pydantic import TypeAdapter

from statereel.adapter.channels import Channels
from statereel.adapter.names import JOIN, SENDS, TRIGGER
from statereel.codec.encoder import Encoder
from statereel.codec.serial import revive
from statereel.engine.driving.routing import Router
from statereel.engine.driving.thread import revive_checkpoint
from statereel.engine.recording.position import checkpoint_of
from statereel.errors import Refused
from statereel.model.records import Control, Route, Snapshot
from statereel.model.run import Run

_AS_IN_JSON = (str, int, float, bool, type(None), object, Any)


def complete(run: Run, snapshot: Snapshot, graph: Pregel, router: Router) -> None:
    builder, saved = getattr(graph, "builder", None), checkpoint_of(snapshot)
    if builder is None or not all(node in graph.nodes for node in snapshot.next):
        return
    _build_objects(snapshot, graph)
    lane = [run.snapshots[i] for i in run.indexes_in(snapshot.task, end=snapshot.index + 1)]
    triggered = [key.removeprefix(TRIGGER) for key in saved.control.channels]
    sent = Counter(snapshot.next) - Counter(triggered)
    _set_channels(snapshot, _waiting(builder, lane, triggered))
    if sent:
        _set_channels(snapshot, {SENDS: _sends(snapshot, lane, graph, router, sent)})
    snapshot.next = Channels.restore(graph, revive_checkpoint(snapshot)).next()
    snapshot.checkpoint = replace(checkpoint_of(snapshot), finished=not snapshot.next, partial=False)


def _build_objects(snapshot: Snapshot, graph: Pregel) -> None:
    """A field that is declared to hold a model, a date or a set gets one back, if its JSON fits."""
    table = snapshot.table
    for name, ref in snapshot.state.items():
        hint: Any = getattr(graph.channels.get(name), "ValueType", Any)
        if not table.is_messages(ref) and _names_a_class(hint):
            with suppress(Exception):  # whatever the class's own validators raise
                built = TypeAdapter(hint).validate_python(revive(table, ref))
                snapshot.state[name] = Encoder(table).put(built)


def _names_a_class(hint: Any) -> bool:
    if get_origin(hint) in (set, frozenset, tuple):
        return True
    if get_args(hint):
        return any(map(_names_a_class, get_args(hint)))
    return isinstance(hint, type) and hint not in _AS_IN_JSON and not issubclass(hint, dict | list | BaseMessage)


def _waiting(builder: Any, lane: list[Snapshot], due: list[str]) -> dict[str, Any]:
    """The channels of joins and deferred nodes, from which nodes have run so far."""
    deferred = {name for name, spec in builder.nodes.items() if spec.defer}
    joins: dict[tuple[tuple[str, ...], str], set[str]] = {edge: set() for edge in builder.waiting_edges}
    called: set[str] = set()
    for snapshot in lane:
        ran = {START} if snapshot.source == "input" else set(snapshot.nodes)
        for (starts, end), arrived in joins.items():
            if snapshot.source == "step" and arrived == set(starts) and (end in ran or end not in deferred):
                arrived.clear()
                ran.add(end)  # the server may not name it
        for (starts, _), arrived in joins.items():
            arrived |= ran.intersection(starts)
        called = (called - ran) | {end for start, end in builder.edges if start in ran and end in deferred}
    channels: dict[str, Any] = {TRIGGER + node: (None, node in due) for node in called | deferred.intersection(due)}
    for (starts, end), arrived in joins.items():
        if arrived:
            channels[f"{JOIN}{'+'.join(starts)}:{end}"] = (arrived, end in due) if end in deferred else arrived
    return channels


def _sends(snapshot: Snapshot, lane: list[Snapshot], graph: Pregel, router: Router, sent: Counter[str]) -> list[Any]:
    """Asks the routers that made them. A fork and an edit name no node, so those of the step before are asked."""
    saved = checkpoint_of(snapshot)
    routes = next((found for other in reversed(lane) if (found := checkpoint_of(other).routes)), [])
    asking = replace(saved, routes=[Route(route.node) for route in routes])
    routing = router.after_edit(Channels.restore(graph, revive_checkpoint(snapshot)), snapshot, asking, [])
    sends = [revive(snapshot.table, ref) for route in routing.routes for key, ref in route.routed if key == SENDS]
    if Counter(send.node for send in sends) != sent:
        raise Refused(
            f"The server does not say what was sent to {', '.join(sent)} at snapshot {snapshot.index}, and the "
            "graph's routers do not send the same again. Go on from an earlier snapshot."
        )
    return sends


def _set_channels(snapshot: Snapshot, values: dict[str, Any]) -> None:
    table, saved = snapshot.table, checkpoint_of(snapshot)
    channels = saved.control.channels | {key: Encoder(table).put(value) for key, value in values.items()}
    versions = table.view(saved.control.versions) | dict.fromkeys(values, 1)
    snapshot.checkpoint = replace(saved, control=Control(channels, table.add_json(versions), saved.control.seen))
