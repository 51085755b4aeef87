"""Where an attached graph stands at a snapshot whose data does not say which node made it.

The message that is last tells the kind of node: input, model or tools. That node's own edges and routers tell the rest.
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
from statereel.codec.serialization import revive
from statereel.compat.channels import Channels
from statereel.compat.names import JOIN, SENDS, TRIGGER
from statereel.compat.nodes import ToolNode, routers_of
from statereel.compat.versions import DeltaChannel
from statereel.errors import Refused
from statereel.execution.edit_routing import Router
from statereel.execution.restore import revive_checkpoint, revive_named
from statereel.loading.load import Loaded, Settings
from statereel.loading.schemas import declared_classes
from statereel.loading.source_analysis import function_of
from statereel.model.continuation import MESSAGE_FILE_CHECKPOINT, is_deferred
from statereel.model.records import Checkpoint, Control, Route, Snapshot
from statereel.model.run import Run, checkpoint_of
from statereel.recording.live_state import record_control

# Which nodes of a graph call the model and run the tools, told from its shape and never from their names.

Edges = dict[str, list[str]]


class Authors:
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
        """The nodes with a router that may choose this one."""
        return [other for other in self._before.get(node, []) if self._builder.branches.get(other)]

    def tool_node(self, tool: str) -> str | None:
        """The `ToolNode` that has the tool, or else the only one, which answers that there is no such tool."""
        found = {name: node.bound for name, node in self._graph.nodes.items() if isinstance(node.bound, ToolNode)}
        owners = [name for name, node in found.items() if tool in node.tools_by_name]
        if owners or len(found) == 1:
            return (owners or list(found))[0]
        return None

    def building_results(self) -> list[str]:
        """The nodes whose own code makes tool results."""
        return [name for name, node in self._graph.nodes.items() if _mentions(node.bound, "tool_call_id")]

    def caller(self, tool: str) -> str | None:
        """The node whose model asks for the tool."""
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
        # A node that builds its model as it runs shows none. Its place does: the loop's first choice follows it.
        choosing = [node for node in loop if self._builder.branches.get(node) or self._builder.nodes[node].ends]
        return next(iter(with_tools or with_model or choosing), None)

    def _runs_others(self, name: str) -> bool:
        node = self._graph.nodes[name]
        return isinstance(node.bound, ToolNode) or bool(node.subgraphs)


def _reached(edges: Edges, start: str) -> list[str]:
    """Nearest first; `start` itself only if it is on a loop."""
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
    """The chat models that a node is, or that its function names, each with what is bound to it."""
    function = function_of(runnable)
    things = get_function_nonlocals(function) if function else [runnable]
    # Of `model.invoke(…)` it gives the method. What a middleware keeps on `self` is rightly not seen.
    things = [getattr(thing, "__self__", thing) for thing in things]
    steps = [step for thing in things for step in (thing.steps if isinstance(thing, RunnableSequence) else [thing])]
    return [
        step for step in steps if isinstance(step.bound if isinstance(step, RunnableBinding) else step, BaseChatModel)
    ]


# Where an attached graph stands at a snapshot whose data does not say which node made it.


class Placer:
    def __init__(self, graph: Pregel, builder: StateGraph[Any], router: Router) -> None:
        self._graph, self._builder, self._router = graph, builder, router
        self._authors = Authors(graph, builder)

    def place(self, snapshot: Snapshot) -> None:
        """Gives a snapshot of a message file what would be next, had the graph itself made that message."""
        messages = revive_named(snapshot.table, "The field messages", snapshot.state["messages"])
        if placed := self._after_message(snapshot, messages):
            snapshot.checkpoint, snapshot.next = placed.checkpoint, placed.next

    def chooser(self, snapshot: Snapshot) -> str | None:
        """A node whose router chooses just what the data says is next."""
        for node in self._authors.routing_to(snapshot.next[0]):
            if sorted(self._after(snapshot, node).next) == sorted(snapshot.next):
                return node
        return None

    def _after_message(self, snapshot: Snapshot, messages: list[Any]) -> Snapshot | None:
        if not messages:
            return None
        if isinstance(messages[-1], AIMessage):
            calls = messages[-1].tool_calls
            caller = self._authors.caller(calls[0]["name"]) if calls else None  # with no call, the turn is over
            return self._after(snapshot, caller) if caller else None
        if isinstance(messages[-1], ToolMessage) and (placed := self._after_result(snapshot, messages)):
            return placed
        # Also a result where the tools are inside a subgraph: entering it again leads to its model.
        return self._after(snapshot, START)

    def _after_result(self, snapshot: Snapshot, messages: list[Any]) -> Snapshot | None:
        asked_at = max((at for at, message in enumerate(messages) if isinstance(message, AIMessage)), default=None)
        if asked_at is None or not (calls := messages[asked_at].tool_calls):
            return None
        answered = {message.tool_call_id for message in messages[asked_at:] if isinstance(message, ToolMessage)}
        waiting = [call for call in calls if call["id"] not in answered]
        if waiting and (tools := self._authors.tool_node(waiting[0]["name"])):
            return self._before_calls(snapshot, tools, waiting)
        tool = next((call["name"] for call in calls if call["id"] == messages[-1].tool_call_id), calls[0]["name"])
        tools = self._authors.tool_node(tool) or self._own_tool_node(snapshot, tool, messages[: asked_at + 1])
        return self._after(snapshot, tools) if tools else None

    def _own_tool_node(self, snapshot: Snapshot, tool: str, up_to_call: list[Any]) -> str | None:
        """With no `ToolNode`, it is the one node that makes results, or else where the graph sends the call."""
        if len(building := self._authors.building_results()) == 1:
            return building[0]
        caller = self._authors.caller(tool)
        state = snapshot.state | {"messages": Encoder(snapshot.table).put(up_to_call)}
        chosen = self._after(replace(snapshot, state=state).bind(snapshot.table), caller).next if caller else []
        # A node that goes on by Command, as a review does, has no edge to follow.
        return next((node for node in chosen if not self._builder.nodes[node].ends), None)

    def _before_calls(self, snapshot: Snapshot, tools: str, calls: list[Any]) -> Snapshot:
        """Between the results of parallel calls: those with none yet still run, and the others do not run again."""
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
        """The snapshot as it would be if the node had just run."""
        saved, encoder = checkpoint_of(snapshot), Encoder(snapshot.table)
        ends = [end for start, end in sorted(self._builder.edges) if start == node and end in self._graph.nodes]
        fixed = [(TRIGGER + end, encoder.put(None)) for end in ends]
        route = Route(node=node, triggers=[TRIGGER + node], fixed=fixed)
        idle = replace(saved.control, channels={})
        checkpoint = Checkpoint(id=saved.id, control=idle, before=idle, routes=[route])
        placed = replace(snapshot, checkpoint=checkpoint).bind(snapshot.table)
        # Routing after an edit that writes nothing.
        channels = Channels.restore(self._graph, revive_checkpoint(placed))
        routing = self._router.after_edit(channels, placed, checkpoint, [])
        checkpoint.control, checkpoint.routes = (
            record_control(encoder, routing.bookkeeping, "control", channels),
            routing.routes,
        )
        placed.next = Channels.restore(self._graph, revive_checkpoint(placed)).next()
        return placed


# Works out, from the attached graph, what an Agent Server leaves out of a checkpoint.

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


# Fits a run that came from saved data to the graph that a person has attached.


def adopt(run: Run, snapshots: list[Snapshot], loaded: Loaded, settings: Settings) -> None:
    """Changes only the caller's copy of these snapshots, which are those that an action starts from."""
    if run.table.classes is None and not any(item.checkpoint and item.checkpoint.foreign for item in snapshots):
        return
    graph = loaded.graph
    graphs = {(): graph} | {tuple(path.split("|")): inner for path, inner in graph.get_subgraphs(recurse=True)}
    if run.table.classes is not None:
        run.table.classes = declared_classes(graph)
    for snapshot in snapshots:
        inner = graphs.get(tuple(snapshot.path))
        if snapshot.checkpoint and snapshot.checkpoint.foreign and isinstance(inner, Pregel):
            _replay_deltas(run, snapshot, inner)
            router = Router(loaded, inner, settings, Encoder(run.table))
            if snapshot.checkpoint.partial:
                complete(run, snapshot, inner, router)
            _find_routes(snapshot, inner, router)


def _replay_deltas(run: Run, snapshot: Snapshot, graph: Pregel) -> None:
    """A DeltaChannel left only its writes, and now its reducer is at hand."""
    table = run.table
    for name in [name for name, ref in snapshot.state.items() if table.type(ref) == "DeltaChannel"]:
        spec = graph.channels.get(name)
        if not isinstance(spec, DeltaChannel):
            del snapshot.state[name]
            continue
        lane = [run.snapshots[i] for i in run.indexes_in(snapshot.task, end=snapshot.index + 1)]
        whole = [
            i for i, other in enumerate(lane) if name in other.state and table.type(other.state[name]) != "DeltaChannel"
        ]
        channel = spec.from_checkpoint(revive(table, lane[whole[-1]].state[name]) if whole else None)
        for other in lane[whole[-1] + 1 if whole else 0 :]:
            channel.update(
                [
                    revive(table, write.value)
                    for change in other.changes
                    if change.field == name
                    for write in change.writes
                ]
            )
        snapshot.state[name] = Encoder(table).put(channel.get())


def _find_routes(snapshot: Snapshot, graph: Pregel, router: Router) -> None:
    saved, builder = checkpoint_of(snapshot), getattr(graph, "builder", None)
    if builder is not None and not saved.routes and (snapshot.edit is None or snapshot.edit.origin != "person"):
        placer = Placer(graph, builder, router)
        if saved.id == MESSAGE_FILE_CHECKPOINT:
            placer.place(snapshot)
            return
        # A thread's only checkpoint names no node. Without one, an edited call would leave its Send as it was.
        if snapshot.next and (node := placer.chooser(snapshot)):
            saved.routes = [Route(node, [TRIGGER + node])]
    _split_routes(snapshot, graph)


def _split_routes(snapshot: Snapshot, graph: Pregel) -> None:
    """The data says what is next but not why. What no plain edge explains is taken as a router's choice."""
    saved, builder = checkpoint_of(snapshot), getattr(graph, "builder", None)
    table, nodes = snapshot.table, [route.node for route in saved.routes]
    if builder is None or not nodes or not all(node in graph.nodes for node in nodes):
        saved.routes = []
        return
    plain = {TRIGGER + end for start, end in builder.edges if start in nodes}
    has_routers = any(routers_of(graph.nodes[node]) for node in nodes)
    route = saved.routes[0] = Route(nodes[0], saved.routes[0].triggers)
    earlier = {}  # triggers that outlast a step, so that this one need not have written them
    for key, ref in saved.control.channels.items():
        writes = route.routed if has_routers and key not in plain else route.fixed
        if key == SENDS:
            writes += [(key, send) for send in table.items(ref)]
        elif is_deferred(trigger := revive(table, ref)):
            earlier[key] = Encoder(table).put([trigger[0], False])  # whether it is due follows from the routing
        elif key.startswith(TRIGGER):
            writes.append((key, ref))
        else:
            earlier[key] = ref
    saved.before = Control(earlier, saved.control.versions, saved.control.seen) if has_routers else None
    snapshot.checkpoint = replace(saved, foreign=False)
