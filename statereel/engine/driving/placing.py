"""Where an attached graph stands at a snapshot whose data does not say which node made it.

The message that is last tells the kind of node: input, model or tools. That node's own edges and routers tell the rest.
"""

from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.constants import START
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Send

from statereel.adapter.channels import Channels
from statereel.adapter.names import SENDS, TRIGGER
from statereel.codec.encoder import Encoder
from statereel.engine.driving.routing import Router
from statereel.engine.driving.thread import revive_checkpoint, revive_named
from statereel.engine.loading.authors import Authors
from statereel.engine.recording.position import checkpoint_of
from statereel.engine.recording.state import record_control
from statereel.model.records import Checkpoint, Route, Snapshot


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
