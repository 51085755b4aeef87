"""Checks for work that is repeated: the same tool call, and a loop that never ends."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from statereel.checks import fixes
from statereel.checks.check import Check, Namespace, at_line
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import (
    MessageFollower,
    as_message,
    changes_a_chat,
    field_path,
    is_subgraph_input,
    join_names,
    new_messages,
)
from statereel.model.graph import GraphInfo
from statereel.model.json_text import brief
from statereel.model.messages import Message, calls_of
from statereel.model.records import Change, Finding, Snapshot
from statereel.model.run import Run
from statereel.model.values import Ref, address, excerpt

_ToolCall = tuple[str, str]
"""A tool's name, and its arguments as JSON."""
_sorted_json = json.JSONEncoder(sort_keys=True).encode
_TIMES = 3
_LOOKED_BACK = 12
_FIX_FOR_REPEATS = make_fix(
    "Tell the model in the tool's result what to do next, and limit the number of calls.",
    "graph = create_agent(model, tools, middleware=[ToolCallLimitMiddleware(run_limit=2)])",
)


@dataclass
class _Rounds:
    """Counts how many rounds of tool calls in a row gave a call the same result."""

    calls: dict[str, _ToolCall] = field(default_factory=dict)
    """The calls of the latest round, by id."""
    earlier: dict[str, int] = field(default_factory=dict)
    """For each call and result, the count up to the previous round. `now` includes the current round."""
    now: dict[str, int] = field(default_factory=dict)
    stuck: dict[str, str] = field(default_factory=dict)
    """The calls that got the same result too often, each with that result's key."""
    moved_on: list[str] = field(default_factory=list)
    """The stuck calls that later got another result, as when a job is polled."""

    def read(self, message: Message) -> _ToolCall | None:
        """Reads the next message. Returns the call if this is its result, and has now been repeated too often."""
        if message["type"] == "human":
            self.earlier, self.now, self.stuck = {}, {}, {}  # the user asking again is not a loop
        elif asked := calls_of(message):
            self.earlier, self.now = self.now, {}
            self.calls = {
                str(call.get("id")): (str(call.get("name")), _sorted_json(call.get("args"))) for call in asked
            }
        elif message["type"] == "tool" and (call := self.calls.get(str(message.get("tool_call_id")))):
            key = address(ascii((call, str(message["content"]))))  # a result may be large
            self.now[key] = self.earlier.get(key, 0) + 1
            if self.stuck.get(str(call), key) != key and message.get("status") != "error":
                del self.stuck[str(call)]
                self.moved_on.append(str(call))
            if self.now[key] == _TIMES:
                self.stuck[str(call)] = key
                return call
        return None

    def copy(self) -> "_Rounds":
        return _Rounds(dict(self.calls), dict(self.earlier), dict(self.now), dict(self.stuck), list(self.moved_on))


@dataclass
class _WholeList(MessageFollower):
    """The repeated calls in a whole list of messages."""

    rounds: _Rounds = field(default_factory=_Rounds)
    repeats: list[tuple[_ToolCall, str | None]] = field(default_factory=list)

    def restart(self) -> None:
        self.rounds, self.repeats = _Rounds(), []

    def read_message(self, ref: Ref, message: Message) -> None:
        if call := self.rounds.read(message):
            self.repeats.append((call, message["id"]))


@dataclass
class RepeatedToolCall(Check):
    """Finds a tool that was called several times in a row with the same arguments and the same result."""

    namespaces: dict[int, _Rounds] = field(default_factory=dict)
    subgraph_inputs: dict[str, _WholeList] = field(default_factory=dict)
    reported: dict[str, tuple[int, Finding]] = field(default_factory=dict)
    """One finding for each call, from the namespace that began first, with that namespace's key."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        for change in snapshot.changes:
            if changes_a_chat(run.table, change):
                for call, message_id in self._repeats(run, snapshot, namespace, change):
                    if str(call) not in self.reported or namespace.first < self.reported[str(call)][0]:
                        self.reported.pop(str(call), None)
                        self.reported[str(call)] = namespace.first, _finding(snapshot, change, call, message_id)
                moved_on = self.namespaces[namespace.first].moved_on
                while moved_on:
                    self.reported.pop(moved_on.pop(), None)
        return ()

    def _repeats(
        self, run: Run, snapshot: Snapshot, namespace: Namespace, change: Change
    ) -> list[tuple[_ToolCall, str | None]]:
        rounds = self.namespaces.get(namespace.first)
        if change.after and is_subgraph_input(snapshot, change) and not (rounds and rounds.calls):
            whole = self.subgraph_inputs.setdefault(field_path(snapshot, change), _WholeList())
            whole.move_to(run.table, change.after)
            self.namespaces[namespace.first] = whole.rounds.copy()
            return whole.repeats
        if rounds is None:
            rounds = self.namespaces[namespace.first] = _Rounds()
        return [
            (call, message["id"]) for _, message in new_messages(run.table, change) if (call := rounds.read(message))
        ]

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        self.namespaces.pop(namespace.first, None)
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        return (finding for _, finding in self.reported.values())


def _finding(snapshot: Snapshot, change: Change, call: _ToolCall, message_id: str | None) -> Finding:
    text = (
        f"{call[0]} was called {_TIMES} times in a row with {brief(json.loads(call[1]), 60)}, and gave the same "
        "result each time."
    )
    node = next((write.node for write in change.writes), None)
    return Finding(
        "repeated-tool-call", "warning", snapshot.index, change.field, node, text, _FIX_FOR_REPEATS, message_id, call[0]
    )


class EndlessLoop(Check):
    """Finds a loop that hit the step limit. If its router kept reading the same values, more steps would not help."""

    def conclude(self, run: Run) -> Iterator[Finding]:
        for unfinished in run.unfinished_steps:
            limit = unfinished.error.type if unfinished.error and unfinished.last >= 0 else None
            if limit not in ("GraphRecursionError", "StepLimit"):
                continue
            if finding := _endless(run, unfinished.last, is_graphs_limit=limit != "StepLimit"):
                yield finding


def _endless(run: Run, last: int, is_graphs_limit: bool) -> Finding | None:
    indexes = run.indexes_in(run.outline[last].task, end=last + 1)[-_LOOKED_BACK:]
    steps = [snapshot for index in indexes if (snapshot := run.snapshots[index]).source == "step"]
    names = [name for snapshot in steps for name in snapshot.nodes]
    looping = [name for name in dict.fromkeys(names) if names.count(name) > 2]
    graph = run.graph_at(steps[-1]) if steps else None
    if graph is None or not looping:
        return None
    steps = steps[next(i for i, snapshot in enumerate(steps) if set(snapshot.nodes) & set(looping)) + 1 :]
    routed = [node for name in looping if (node := graph.find_node(name)) and node.router]
    message = f"The run hit its step limit while looping through {join_names(looping)}. "
    for node in routed:
        assert node.router is not None
        read = node.router.fields
        if node.router.complete and read and all(len({item.state.get(name) for item in steps}) == 1 for name in read):
            values = ", ".join(f"{name} = {excerpt(run.table, steps[-1].state.get(name), 30)}" for name in read)
            message += f"The router after {node.name} reads only fields that never change: {values}."
            fix = make_fix("Return a new value from a node in the loop.", fixes.returning(read[0], "new_value"))
            at = _unchanged_since(run, steps[0], read)
            return at_line(Finding("endless-loop", "warning", at, read[0], node.name, message, fix), node.router_code)
    if not is_graphs_limit:
        return None
    has_no_choice = not routed and not any(task.goto for snapshot in steps for task in snapshot.tasks)
    source = routed[0] if routed else graph.find_node(looping[-1])
    read = source.router.fields if source and source.router and not has_no_choice else []
    if has_no_choice:
        message += "The loop has no exit."
    elif call := _keeps_coming_back(run, steps):
        message += f"The model kept calling {call}."
    else:
        message += "The loop's exit was never chosen" + (
            f" by the router that reads {join_names(read)}." if read else "."
        )
    name = source.name if source else looping[-1]
    fix = _FIX_FOR_REPEATS if source and source.is_library else _fix_for_loop(graph, name, looping)
    finding = Finding("endless-loop", "warning", steps[0].index, None, name, message, fix)
    return at_line(finding, source.router_code if source else None)


def _keeps_coming_back(run: Run, steps: list[Snapshot]) -> str | None:
    """Describes the tool that was called most in these steps, and what it last gave."""
    tools = [tool for snapshot in steps for task in snapshot.tasks for tool in task.tools]
    [(name, count)] = Counter(tool.name for tool in tools).most_common(1) or [("", 0)]
    if count < _TIMES:
        return None
    last = [tool for tool in tools if tool.name == name][-1]
    result = as_message(run.table, last.result) or {
        "content": last.error.message if last.error else run.view(last.result)
    }
    return f"{name}, last with {brief(run.view(last.args), 60)}, which gave {brief(result['content'], 80)}"


def _unchanged_since(run: Run, snapshot: Snapshot, fields: list[str]) -> int:
    """Returns the index of the earliest step since which these fields have had their values at `snapshot`."""
    first = snapshot.index
    for index in reversed(run.indexes_in(snapshot.task, end=snapshot.index)):
        earlier = run.snapshots[index]
        if earlier.source != "step" or any(earlier.state.get(name) != snapshot.state.get(name) for name in fields):
            break
        first = index
    return first


def _fix_for_loop(graph: GraphInfo, source: str, looping: list[str]) -> str:
    following = next((edge.target for edge in graph.edges if edge.source == source and edge.target in looping), source)
    return make_fix(
        f"Give the loop an exit, in place of the edge that leaves {source}.",
        f'builder.add_conditional_edges("{source}", lambda state: END if is_done(state) else "{following}")',
    )
