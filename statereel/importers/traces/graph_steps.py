"""Rebuilds a graph's checkpoints from spans that name LangGraph's nodes.

A node's span holds the state that it was given and the update that it returned, but not the reducers. So a field's
value after a step is taken from the next span that saw it. Where none did before it was written again, messages are
merged by id, and any other value that a reducer may have combined is unknown.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeGuard

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.types import Interrupt

from statereel.compat.names import ERROR, INTERRUPT, START
from statereel.importers.checkpoints import NOT_SAVED, SavedCall, SavedCheckpoint, SavedTask
from statereel.importers.message_formats import list_or_empty
from statereel.importers.thread_list import user_settings
from statereel.importers.traces.contents import Contents, parsed, raised
from statereel.importers.traces.spans import Json, Span, SpanTree, as_dict
from statereel.model.calls import Raised
from statereel.model.graph import GraphInfo
from statereel.model.messages import fingerprint

OUTSIDE = "outside the graph"
_REMOVE_ALL = "__remove_all__"
_NAMESPACE, _STEP = "langgraph_checkpoint_ns", "langgraph_step"
_TRACERS_KEYS = (
    "LANGSMITH_",
    "LANGCHAIN_",
    "is_langchain_root",
    "revision_id",
    "tags",
    "langfuse_",
    "scope",
    "resource",
)


@dataclass(eq=False)
class _Node:
    """One attempt of a node, with what happened inside it."""

    span: Span
    calls: list[Span] = field(default_factory=list)
    graphs: list["_GraphCall"] = field(default_factory=list)

    @property
    def task_id(self) -> str:
        namespace = self.span.metadata.get(_NAMESPACE)
        return (
            str(namespace).rpartition(":")[2] if namespace else f"span{self.span.id}".replace("|", "").replace(":", "")
        )

    @property
    def step(self) -> int:
        step = str(self.span.metadata.get(_STEP, ""))
        return int(step) if step.isdecimal() and len(step) < 10 else -1

    @property
    def send(self) -> int | None:
        kind, position, *_ = [*list_or_empty(parsed(self.span.metadata.get("langgraph_path"))), "", ""]
        if kind == "__pregel_push":
            return int(position) if str(position).isdecimal() else 0
        return 0 if "__pregel_push" in str(self.span.metadata.get("langgraph_triggers")) else None


@dataclass(eq=False)
class _GraphCall:
    span: Span | None
    """None if the trace lacks it, as when it was cut off."""
    nodes: list[_Node] = field(default_factory=list)


def own_metadata(span: Span) -> Json:
    """Returns the part of a span's metadata that the user's program set."""
    return {key: value for key, value in user_settings(span.metadata).items() if not key.startswith(_TRACERS_KEYS)}


def _place(span: Span) -> object:
    return span.metadata.get(_NAMESPACE) or (span.node, str(span.metadata.get(_STEP)))


def graph_calls(tree: SpanTree) -> list[_GraphCall]:
    """Returns the outermost graph calls of a trace. A node's span is the outermost one that names its task."""
    nodes: dict[Span, _Node] = {}
    for span in tree.spans:
        outer = next((other for other in tree.around(span) if other.node), None)
        if (
            span.kind == "other"
            and span.node
            and span.node in span.name
            and (not outer or _place(outer) != _place(span))
        ):
            nodes[span] = _Node(span)
    by_place = {_place(span): node for span, node in nodes.items()}

    def owner(span: Span, place: object) -> _Node | None:
        return next((nodes[other] for other in tree.around(span) if other in nodes), None) or by_place.get(place)

    calls: dict[str | None, _GraphCall] = {}
    outermost: list[_GraphCall] = []
    for span, node in nodes.items():
        if span.parent not in calls:
            call = calls[span.parent] = _GraphCall(tree.by_id.get(span.parent or ""))
            around = owner(span, str(span.metadata.get(_NAMESPACE, "")).rpartition("|")[0])
            (around.graphs if around else outermost).append(call)
        if span.node != START:
            calls[span.parent].nodes.append(node)
    for span in tree.calls() if outermost else ():
        if (around := owner(span, _place(span))) is None:
            before = [node for call in outermost for node in call.nodes if node.span.start <= span.start]
            around = next(iter(before[-1:] or outermost[0].nodes), None)
            span.metadata = span.metadata | {OUTSIDE: True}
        around.calls.append(span) if around else None
    return [call for call in outermost if call.nodes]


@dataclass
class _Namespace:
    """What is known of the graph, or of one subgraph call, as its steps are read."""

    last: SavedCheckpoint | None = None
    finished: list[SavedTask] = field(default_factory=list)
    """The tasks that ended well in a step that did not."""
    unseen: dict[str, list[SavedCheckpoint]] = field(default_factory=lambda: defaultdict(list))
    """By field, the checkpoints since it was last written or seen, which the next sight of it corrects."""
    since_sight: list[SavedCheckpoint] = field(default_factory=list)
    """The checkpoints since the state was last seen, or since a node's update could not be read."""


class CheckpointBuilder:
    """Turns the graph calls of one thread, oldest first, into checkpoints."""

    def __init__(self, contents: Contents) -> None:
        self.checkpoints: list[SavedCheckpoint] = []
        self._contents = contents
        self._spaces: dict[str, _Namespace] = defaultdict(_Namespace)

    def add(self, call: _GraphCall, ns: str = "", parents: dict[str, str] | None = None) -> None:
        space, parents = self._spaces[ns], parents or {}
        # A step that is missing has the number -1, and then each node is a step of its own.
        steps = [list(nodes) for _, nodes in groupby(call.nodes, lambda node: node.step if node.step >= 0 else node)]
        given = parsed(call.span.input) if call.span else None
        is_input = isinstance(given, dict) and not _is_command(given)
        invocation = None if ns else self._invocation(call, given)
        if space.last is None or ((is_input or not call.span) and steps[0][0].step != space.last.step + 1):
            start = SavedTask("input", START, writes=self._fields(given) if is_input else [])
            space.finished, step = [], steps[0][0].step
            is_from_nothing = space.last is not None and step <= space.last.step  # the graph has no checkpointer
            waiting = self._append(space, ns, parents, step - 2, "input")
            if is_from_nothing:
                waiting.values = {}
                space.unseen.clear()
            self._apply(space, self._append(space, ns, parents, step - 1, call=invocation), [start], is_known=is_input)
            if ns and any(node.send is None for node in steps[0]):
                self._keep_own_fields(space, call)
        for nodes in steps:
            before = space.last
            assert before is not None
            for node in (node for node in nodes if node.send is None):
                self._see(space, node.span.input)
            attempts: dict[str, list[_Node]] = defaultdict(list)
            for node in sorted(nodes, key=lambda node: node.send or 0):
                attempts[node.task_id].append(node)
                for number, inner in enumerate(item for item in node.graphs if item.nodes):
                    inner_ns = "|".join(filter(None, [ns, f"{node.span.node}:{node.task_id}", str(number or "")]))
                    self.add(inner, inner_ns, parents | {ns: before.id})
            tasks = [*space.finished, *(task for tries in attempts.values() for task in self._tasks(tries))]
            before.tasks = before.tasks or tasks
            before.next = [task.node or "" for task in before.tasks if not task.called]
            space.finished = [task for task in tasks if not dict(task.writes).keys() & {ERROR, INTERRUPT}]
            if len(space.finished) < len(tasks) or any(node.span.end is None for node in nodes):
                before.tasks = tasks
                return
            space.finished, is_known = [], all(_updates(node.span) is not None for node in nodes)
            made = self._append(space, ns, parents, nodes[0].step, call=invocation)
            self._apply(space, made, tasks, is_known)
        if call.span and not call.span.error:
            self._see(space, call.span.output)

    def _keep_own_fields(self, space: _Namespace, call: _GraphCall) -> None:
        """A subgraph is called with all of its parent's state, but takes only the fields that its own has."""
        states = [as_dict(parsed(node.span.input)) for node in call.nodes if node.send is None]
        states += [as_dict(parsed(call.span.output))] if call.span else []
        assert space.last is not None
        space.last.values = {name: item for name, item in space.last.values.items() if any(name in s for s in states)}

    def _invocation(self, call: _GraphCall, given: Any) -> SavedCall:
        metadata = own_metadata(call.span or call.nodes[0].span)
        shown = as_dict(given).get("resume") if _is_command(given) else given
        return SavedCall(GraphInfo(), shown, call_config={"metadata": metadata} if metadata else {})

    def _append(
        self,
        space: _Namespace,
        ns: str,
        parents: dict[str, str],
        step: int,
        source: str = "loop",
        call: SavedCall | None = None,
    ) -> SavedCheckpoint:
        id, last = f"00000001-0000-6000-8000-{len(self.checkpoints):012x}", space.last
        space.last = SavedCheckpoint(id, last.id if last else None, ns, step, source, parents, call=call, partial=True)
        # A trace has no checkpoint ids, from which LangGraph would find its way back into a subgraph.
        space.last.values, space.last.restarts = dict(last.values) if last else {}, bool(ns)
        self.checkpoints.append(space.last)
        return space.last

    def _fields(self, state: Any) -> list[tuple[str, Any]]:
        fields = as_dict(state).items()
        return [(name, self._contents.field(name, value)) for name, value in fields if not name.startswith(("__", "$"))]

    def _tasks(self, tries: list[_Node]) -> list[SavedTask]:
        """Returns the node's task, and one more for the calls that were made beside the graph at that time."""
        last = tries[-1]
        task = SavedTask(last.task_id, last.span.node, last.send)
        task.attempts = [(node.span.ms, error.type if (error := _failure(node.span)) else None) for node in tries]
        task.writes = [write for update in _updates(last.span) or [] for write in self._fields(update)]
        if interrupts := _interrupts(last.span):
            task.writes = [(INTERRUPT, interrupts)]
        elif error := _failure(last.span):
            task.writes = [(ERROR, f"{error.type}({error.message!r})")]
        outside = SavedTask(f"{task.id}-outside", OUTSIDE, called=True)
        for span in (span for node in tries for span in node.calls):
            made = (self._contents.model_call if span.kind == "model" else self._contents.tool_call)(span)
            made.error = made.error if _failure(span) else None
            (outside if OUTSIDE in span.metadata else task).calls.append(made)
        return [task, outside] if outside.calls else [task]

    def _apply(self, space: _Namespace, made: SavedCheckpoint, tasks: list[SavedTask], is_known: bool) -> None:
        """Gives a checkpoint the values that its step's writes most plainly lead to, until a later span shows them."""
        made.made_by = tasks
        if not is_known:
            space.unseen.clear()
            space.since_sight.clear()
        for name, value in (write for task in tasks for write in task.writes):
            made.values[name] = _merged(made.values[name], value) if name in made.values else value
            space.unseen[name] = []
        space.since_sight.append(made)
        for waiting in space.unseen.values():
            waiting.append(made)

    def _see(self, space: _Namespace, state: Any) -> None:
        """Corrects the checkpoints that have not been seen yet with a state that a span holds."""
        state = parsed(state)
        if not isinstance(state, dict) or _is_command(state) or space.last is None:
            return
        for name, value in self._fields(state):
            for saved in space.unseen.pop(name, space.since_sight):
                saved.values[name] = value
            space.last.values.setdefault(name, value)
            if _are_messages(value):
                _share_ids(name, value, space.since_sight)
        space.since_sight = []


def _is_command(value: Any) -> bool:
    data = as_dict(value)
    return data.get("$class") == "Command" or {"update", "goto"} <= data.keys() <= {"graph", "update", "goto", "resume"}


def _updates(span: Span) -> list[Json] | None:
    """Returns what a node wrote, or None if the trace does not say."""
    output = parsed(span.output)
    updates = []
    for item in map(parsed, output) if isinstance(output, list) else [output]:
        update = item.get("update") if _is_command(item) else item
        if isinstance(update, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in update):
            updates += [{str(name): value} for name, value in update]
        elif isinstance(update, dict):
            updates.append(update)
        elif update not in (None, "null") or (span.error and item is None):
            return None
    return updates


def _failure(span: Span) -> Raised | None:
    """Returns a span's error, unless it is only how LangGraph passes on an interrupt or a handoff."""
    is_control_flow = "Interrupt(" in span.error[:200] or span.error.startswith(
        ("ParentCommand", "Command(", "GraphInt")
    )
    return None if is_control_flow else raised(span)


def _interrupts(span: Span) -> list[Interrupt]:
    error = raised(span)
    if error is None or not ("Interrupt(" in span.error[:200] or error.type == "GraphInterrupt"):
        return []
    text = error.message.partition("\n")[0]
    found = parsed(f"[{text[text.find('Interrupt(value') :].rstrip(',)')})]")
    asked = [item for item in list_or_empty(found) if "value" in as_dict(item)] or [{"value": text}]
    return [Interrupt(item["value"], id=str(item.get("id") or f"{span.id}-{at}")) for at, item in enumerate(asked)]


def _are_messages(value: Any) -> TypeGuard[list[BaseMessage]]:
    return isinstance(value, list) and all(isinstance(item, BaseMessage) for item in value)


def _merged(old: Any, new: Any) -> Any:
    if not (_are_messages(old) and _are_messages(new) and (old or new)):
        return NOT_SAVED if old is NOT_SAVED or (old and not isinstance(old, str | bool)) else new
    ids = [message.id for message in new]
    if _REMOVE_ALL in ids:
        old, new = [], new[ids.index(_REMOVE_ALL) + 1 :]
    if new[: len(old)] == old:  # the node returned the whole list
        old = []
    merged = {message.id or position: message for position, message in enumerate([*old, *new])}
    return [message for message in merged.values() if not isinstance(message, RemoveMessage)]


def _share_ids(name: str, seen: list[BaseMessage], checkpoints: list[SavedCheckpoint]) -> None:
    """Gives messages that were written without an id the one that the reducer gave them, which `seen` shows."""
    for saved in checkpoints:
        messages = saved.values.get(name)
        if messages is not seen and _are_messages(messages) and not all(message.id for message in messages):
            had = {message.id for message in messages}
            later = {fingerprint(vars(message)): message for message in reversed(seen) if message.id not in had}
            saved.values[name] = [item if item.id else later.get(fingerprint(vars(item)), item) for item in messages]
