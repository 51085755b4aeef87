"""Fits a run that was read from saved data to the graph that the user attached, so that it can be continued.

Saved data leaves things out: the values of a DeltaChannel, the channels of joins, the payloads of Sends, or which node
made a snapshot. This module works them out from the graph's edges and routers.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args, get_origin

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableBinding, RunnableSequence
from langchain_core.runnables.utils import get_function_nonlocals
from langgraph.constants import START
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Send
from pydantic import TypeAdapter

from statereel.base.user_code import source_of
from statereel.codec.encoder import Encoder
from statereel.codec.serialization import deserialize
from statereel.compat.channels import Channels
from statereel.compat.names import JOIN, SENDS, TRIGGER
from statereel.compat.nodes import ToolNode, routers_of
from statereel.compat.subgraphs import graph_at
from statereel.compat.versions import DeltaChannel
from statereel.errors import Refused
from statereel.execution.edit_routing import EditRouter
from statereel.execution.restore import restore_checkpoint, restore_value
from statereel.loading.load import GraphSettings, LoadedGraph
from statereel.loading.schemas import declared_classes
from statereel.loading.source_analysis import function_of
from statereel.model.continuation import MESSAGE_FILE_CHECKPOINT, is_deferred
from statereel.model.records import Checkpoint, Control, Route, Snapshot
from statereel.model.run import Run, checkpoint_of
from statereel.recording.live_state import record_control

Edges = dict[str, list[str]]
"""For each node, its neighbours in one direction."""


_AS_IN_JSON = (str, int, float, bool, type(None), object, Any)


def fit_to_graph(run: Run, snapshots: list[Snapshot], loaded: LoadedGraph, settings: GraphSettings) -> None:
    """Fills in what saved data left out of the snapshots that an action starts from. Nothing is stored."""
    if run.table.classes is None and not any(item.checkpoint and item.checkpoint.foreign for item in snapshots):
        return
    graph = loaded.graph
    if run.table.classes is not None:
        run.table.classes = declared_classes(graph)
    for snapshot in snapshots:
        inner = graph_at(graph, snapshot.path)
        if snapshot.checkpoint and snapshot.checkpoint.foreign and isinstance(inner, Pregel):
            _replay_deltas(run, snapshot, inner)
            router = EditRouter(loaded, inner, settings, Encoder(run.table))
            if snapshot.checkpoint.partial:
                _complete(run, snapshot, inner, router)
            _find_routes(snapshot, inner, router)


def _replay_deltas(run: Run, snapshot: Snapshot, graph: Pregel) -> None:
    """Computes the value of each DeltaChannel. Saved data has only its writes, and the graph has its reducer."""
    table = run.table
    for name in [name for name, ref in snapshot.state.items() if table.type(ref) == "DeltaChannel"]:
        spec = graph.channels.get(name)
        if not isinstance(spec, DeltaChannel):
            del snapshot.state[name]
            continue
        history = [run.snapshots[i] for i in run.indexes_in(snapshot.task, end=snapshot.index + 1)]
        whole = [
            i
            for i, other in enumerate(history)
            if name in other.state and table.type(other.state[name]) != "DeltaChannel"
        ]
        channel = spec.from_checkpoint(deserialize(table, history[whole[-1]].state[name]) if whole else None)
        for other in history[whole[-1] + 1 if whole else 0 :]:
            channel.update(
                [
                    deserialize(table, write.value)
                    for change in other.changes
                    if change.field == name
                    for write in change.writes
                ]
            )
        snapshot.state[name] = Encoder(table).put(channel.get())


def _find_routes(snapshot: Snapshot, graph: Pregel, router: EditRouter) -> None:
    """Works out which node made the snapshot, so that an edit can call that node's routers again."""
    saved, builder = checkpoint_of(snapshot), getattr(graph, "builder", None)
    if builder is not None and not saved.routes and (snapshot.edit is None or snapshot.edit.origin != "person"):
        placer = _Placer(graph, builder, router)
        if saved.id == MESSAGE_FILE_CHECKPOINT:
            placer.place(snapshot)
            return
        # A thread's only checkpoint names no node. Without one, an edited call would leave its Send as it was.
        if snapshot.next and (node := placer.chooser(snapshot)):
            saved.routes = [Route(node, [TRIGGER + node])]
    _split_routes(snapshot, graph)


def _split_routes(snapshot: Snapshot, graph: Pregel) -> None:
    """Splits what is next into plain edges and router choices. What no plain edge explains counts as a choice."""
    saved, builder = checkpoint_of(snapshot), getattr(graph, "builder", None)
    table, nodes = snapshot.table, [route.node for route in saved.routes]
    if builder is None or not nodes or not all(node in graph.nodes for node in nodes):
        saved.routes = []
        return
    plain = {TRIGGER + end for start, end in builder.edges if start in nodes}
    has_routers = any(routers_of(graph.nodes[node]) for node in nodes)
    route = saved.routes[0] = Route(nodes[0], saved.routes[0].triggers)
    earlier = {}  # triggers that last beyond one step, which an earlier step may have written
    for key, ref in saved.control.channels.items():
        writes = route.routed if has_routers and key not in plain else route.fixed
        if key == SENDS:
            writes += [(key, send) for send in table.items(ref)]
        elif is_deferred(trigger := deserialize(table, ref)):
            earlier[key] = Encoder(table).put([trigger[0], False])  # whether it is due follows from the routing
        elif key.startswith(TRIGGER):
            writes.append((key, ref))
        else:
            earlier[key] = ref
    saved.before = Control(earlier, saved.control.versions, saved.control.seen) if has_routers else None
    snapshot.checkpoint = replace(saved, foreign=False)


def _complete(run: Run, snapshot: Snapshot, graph: Pregel, router: EditRouter) -> None:
    """Works out what an Agent Server leaves out of a checkpoint: objects, waiting joins and Sends."""
    builder, saved = getattr(graph, "builder", None), checkpoint_of(snapshot)
    if builder is None or not all(node in graph.nodes for node in snapshot.next):
        return
    _build_objects(snapshot, graph)
    history = [run.snapshots[i] for i in run.indexes_in(snapshot.task, end=snapshot.index + 1)]
    triggered = [key.removeprefix(TRIGGER) for key in saved.control.channels]
    sent = Counter(snapshot.next) - Counter(triggered)
    _set_channels(snapshot, _waiting(builder, history, triggered))
    if sent:
        _set_channels(snapshot, {SENDS: _sends(snapshot, history, graph, router, sent)})
    snapshot.next = Channels.restore(graph, restore_checkpoint(snapshot)).next()
    snapshot.checkpoint = replace(checkpoint_of(snapshot), finished=not snapshot.next, partial=False)


def _build_objects(snapshot: Snapshot, graph: Pregel) -> None:
    """Turns JSON back into a Pydantic model, a date or a set, where the field declares one and the JSON fits."""
    table = snapshot.table
    for name, ref in snapshot.state.items():
        hint: Any = getattr(graph.channels.get(name), "ValueType", Any)
        if not table.is_messages(ref) and _names_a_class(hint):
            with suppress(Exception):  # whatever the class's own validators raise
                built = TypeAdapter(hint).validate_python(deserialize(table, ref))
                snapshot.state[name] = Encoder(table).put(built)


def _names_a_class(hint: Any) -> bool:
    if get_origin(hint) in (set, frozenset, tuple):
        return True
    if get_args(hint):
        return any(map(_names_a_class, get_args(hint)))
    return isinstance(hint, type) and hint not in _AS_IN_JSON and not issubclass(hint, dict | list | BaseMessage)


def _waiting(builder: Any, history: list[Snapshot], due: list[str]) -> dict[str, Any]:
    """Returns the channels of joins and deferred nodes, worked out from the nodes that have run so far."""
    deferred = {name for name, spec in builder.nodes.items() if spec.defer}
    joins: dict[tuple[tuple[str, ...], str], set[str]] = {edge: set() for edge in builder.waiting_edges}
    called: set[str] = set()
    for snapshot in history:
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


def _sends(
    snapshot: Snapshot, history: list[Snapshot], graph: Pregel, router: EditRouter, sent: Counter[str]
) -> list[Any]:
    """Rebuilds the pending Sends by calling the routers. After a fork or an edit, those of the step before."""
    saved = checkpoint_of(snapshot)
    routes = next((found for other in reversed(history) if (found := checkpoint_of(other).routes)), [])
    asking = replace(saved, routes=[Route(route.node) for route in routes])
    routing = router.after_edit(Channels.restore(graph, restore_checkpoint(snapshot)), snapshot, asking, [])
    sends = [deserialize(snapshot.table, ref) for route in routing.routes for key, ref in route.routed if key == SENDS]
    if Counter(send.node for send in sends) != sent:
        raise Refused(
            f"The server does not say what was sent to {', '.join(sent)} at snapshot {snapshot.index}, and the "
            "graph's routers do not send the same again. Continue from an earlier snapshot."
        )
    return sends


def _set_channels(snapshot: Snapshot, values: dict[str, Any]) -> None:
    table, saved = snapshot.table, checkpoint_of(snapshot)
    channels = saved.control.channels | {key: Encoder(table).put(value) for key, value in values.items()}
    versions = table.view(saved.control.versions) | dict.fromkeys(values, 1)
    snapshot.checkpoint = replace(saved, control=Control(channels, table.add_json(versions), saved.control.seen))


class _Placer:
    """Works out where the graph stands at a snapshot whose data does not say which node made it.

    The last message shows the kind of node: input, model or tools. That node's edges and routers give what is next.
    """

    def __init__(self, graph: Pregel, builder: StateGraph[Any], router: EditRouter) -> None:
        self._graph, self._builder, self._router = graph, builder, router
        self._roles = _NodeRoles(graph, builder)

    def place(self, snapshot: Snapshot) -> None:
        """Sets what would be next at a snapshot of a message file, had the graph itself made the last message."""
        messages = restore_value(snapshot.table, "The field messages", snapshot.state["messages"])
        if placed := self._after_message(snapshot, messages):
            snapshot.checkpoint, snapshot.next = placed.checkpoint, placed.next

    def chooser(self, snapshot: Snapshot) -> str | None:
        """Returns a node whose router chooses exactly the nodes that the snapshot has as next."""
        for node in self._roles.routing_to(snapshot.next[0]):
            if sorted(self._after(snapshot, node).next) == sorted(snapshot.next):
                return node
        return None

    def _after_message(self, snapshot: Snapshot, messages: list[Any]) -> Snapshot | None:
        if not messages:
            return None
        if isinstance(messages[-1], AIMessage):
            calls = messages[-1].tool_calls
            caller = self._roles.caller(calls[0]["name"]) if calls else None  # with no call, the turn is over
            return self._after(snapshot, caller) if caller else None
        if isinstance(messages[-1], ToolMessage) and (placed := self._after_result(snapshot, messages)):
            return placed
        # This also covers a tool result when the tools are in a subgraph: entering it again leads to its model.
        return self._after(snapshot, START)

    def _after_result(self, snapshot: Snapshot, messages: list[Any]) -> Snapshot | None:
        asked_at = max((at for at, message in enumerate(messages) if isinstance(message, AIMessage)), default=None)
        if asked_at is None or not (calls := messages[asked_at].tool_calls):
            return None
        answered = {message.tool_call_id for message in messages[asked_at:] if isinstance(message, ToolMessage)}
        waiting = [call for call in calls if call["id"] not in answered]
        if waiting and (tools := self._roles.tool_node(waiting[0]["name"])):
            return self._before_calls(snapshot, tools, waiting)
        tool = next((call["name"] for call in calls if call["id"] == messages[-1].tool_call_id), calls[0]["name"])
        tools = self._roles.tool_node(tool) or self._own_tool_node(snapshot, tool, messages[: asked_at + 1])
        return self._after(snapshot, tools) if tools else None

    def _own_tool_node(self, snapshot: Snapshot, tool: str, up_to_call: list[Any]) -> str | None:
        """Finds the tool node of a graph with no `ToolNode`: the one that builds results, or the one that gets the
        call.
        """
        if len(building := self._roles.building_results()) == 1:
            return building[0]
        caller = self._roles.caller(tool)
        state = snapshot.state | {"messages": Encoder(snapshot.table).put(up_to_call)}
        chosen = self._after(replace(snapshot, state=state).bind(snapshot.table), caller).next if caller else []
        # A node that routes with a Command, as a review node does, has no edge to follow.
        return next((node for node in chosen if not self._builder.nodes[node].ends), None)

    def _before_calls(self, snapshot: Snapshot, tools: str, calls: list[Any]) -> Snapshot:
        """Returns the snapshot between the results of parallel tool calls. Only the unanswered calls are next."""
        between = replace(snapshot, next=[tools] * len(calls)).bind(snapshot.table)
        if node := self.chooser(between):
            placed = self._after(snapshot, node)
            if SENDS in dict(checkpoint_of(placed).routes[0].routed):
                return placed
        saved = checkpoint_of(snapshot)
        sends = Encoder(snapshot.table).put([Send(tools, [call]) for call in calls])
        control = replace(saved.control, channels={SENDS: sends})
        between.checkpoint = Checkpoint(id=saved.id, control=control)
        return between

    def _after(self, snapshot: Snapshot, node: str) -> Snapshot:
        """Returns the snapshot as it would be if the node had just run."""
        saved, encoder = checkpoint_of(snapshot), Encoder(snapshot.table)
        ends = [end for start, end in sorted(self._builder.edges) if start == node and end in self._graph.nodes]
        fixed = [(TRIGGER + end, encoder.put(None)) for end in ends]
        route = Route(node=node, triggers=[TRIGGER + node], fixed=fixed)
        idle = replace(saved.control, channels={})
        checkpoint = Checkpoint(id=saved.id, control=idle, before=idle, routes=[route])
        placed = replace(snapshot, checkpoint=checkpoint).bind(snapshot.table)
        # Route as after an edit that writes nothing.
        channels = Channels.restore(self._graph, restore_checkpoint(placed))
        routing = self._router.after_edit(channels, placed, checkpoint, [])
        checkpoint.control, checkpoint.routes = (
            record_control(encoder, routing.bookkeeping, "control", channels),
            routing.routes,
        )
        placed.next = Channels.restore(self._graph, restore_checkpoint(placed)).next()
        return placed


class _NodeRoles:
    """Finds the nodes that call the model and that run the tools, from the graph's shape and never from their names."""

    def __init__(self, graph: Pregel, builder: StateGraph[Any]) -> None:
        self._graph, self._builder = graph, builder
        self._after: Edges = {node: self._successors(node) for node in graph.nodes}
        self._before: Edges = {end: [node for node in graph.nodes if end in self._after[node]] for end in graph.nodes}

    def _successors(self, node: str) -> list[str]:
        builder = self._builder
        ends = [end for start, end in builder.edges if start == node]
        ends += [end for starts, end in builder.waiting_edges if node in starts]
        for branch in builder.branches.get(node, {}).values():
            ends += branch.ends.values() if branch.ends else builder.nodes  # with no path map it may go anywhere
        if node in builder.nodes:
            ends += builder.nodes[node].ends or ()
        return [other for other in builder.nodes if other in ends]

    def routing_to(self, node: str) -> list[str]:
        """Returns the nodes that have a router which may choose this node."""
        return [other for other in self._before.get(node, []) if self._builder.branches.get(other)]

    def tool_node(self, tool: str) -> str | None:
        """Returns the `ToolNode` that has the tool, or else the only one, which would report an unknown tool."""
        found = {name: node.bound for name, node in self._graph.nodes.items() if isinstance(node.bound, ToolNode)}
        owners = [name for name, node in found.items() if tool in node.tools_by_name]
        if owners or len(found) == 1:
            return (owners or list(found))[0]
        return None

    def building_results(self) -> list[str]:
        """Returns the nodes whose own code builds tool results."""
        return [name for name, node in self._graph.nodes.items() if _mentions(node.bound, "tool_call_id")]

    def caller(self, tool: str) -> str | None:
        """Returns the node whose model asks for the tool."""
        tools = self.tool_node(tool)
        if tools:
            nearest_first = _reached(self._before, tools)
            loop = [node for node in _reached(self._after, tools) if node in nearest_first] or nearest_first
        else:
            loop = [node for node in _reached(self._after, START) if node in _reached(self._after, node)]
            nearest_first = loop
        loop = [node for node in loop if node != START and not self._runs_others(node)]
        models = {node: _models_in(self._graph.nodes[node].bound) for node in nearest_first if node in loop}
        with_tools = [
            node for node, found in models.items() if any(getattr(m, "kwargs", {}).get("tools") for m in found)
        ]
        with_model = [node for node, found in models.items() if found]
        # A model that is built inside a node cannot be found, so fall back on the loop's first node that routes.
        choosing = [node for node in loop if self._builder.branches.get(node) or self._builder.nodes[node].ends]
        return next(iter(with_tools or with_model or choosing), None)

    def _runs_others(self, name: str) -> bool:
        node = self._graph.nodes[name]
        return isinstance(node.bound, ToolNode) or bool(node.subgraphs)


def _reached(edges: Edges, start: str) -> list[str]:
    """Returns the nodes that `start` leads to, nearest first. `start` is included only if it is on a loop."""
    found = list(edges[start])
    for node in found:
        found += [other for other in edges[node] if other not in found]
    return found


def _mentions(runnable: Any, name: str) -> bool:
    try:
        return name in source_of(function_of(runnable))
    except (OSError, TypeError):
        return False


def _models_in(runnable: Any) -> list[Any]:
    """Returns the chat models that a node is, or that its function refers to, each with what is bound to it."""
    function = function_of(runnable)
    things = get_function_nonlocals(function) if function else [runnable]
    # For `model.invoke(…)` that gives the bound method. A model that a middleware keeps on `self` is rightly missed.
    things = [getattr(thing, "__self__", thing) for thing in things]
    steps = [step for thing in things for step in (thing.steps if isinstance(thing, RunnableSequence) else [thing])]
    return [
        step for step in steps if isinstance(step.bound if isinstance(step, RunnableBinding) else step, BaseChatModel)
    ]
