"""An agent that goes round in circles."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from statereel.checks import fixes
from statereel.checks.check import Check, Lane, at_line
from statereel.checks.fixes import cure
from statereel.checks.inspection import (
    Follower,
    changes_a_chat,
    is_handed_in,
    listed,
    new_messages,
    node_info,
    place_of,
)
from statereel.model.graph import GraphInfo
from statereel.model.json_text import brief
from statereel.model.messages import Message, calls_of
from statereel.model.records import Change, Finding, Severity, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import Ref, address, excerpt

# An agent that goes round in circles.

_Call = tuple[str, str]
"""A tool's name, and its arguments as JSON."""
_sorted_json = json.JSONEncoder(sort_keys=True).encode
_TIMES = 3
_LOOKED_BACK = 12
_FIX = cure(
    "Say in the result what to do next, and cap the calls.",
    "graph = create_agent(model, tools, middleware=[ToolCallLimitMiddleware(run_limit=2)])",
)


@dataclass
class _Rounds:
    calls: dict[str, _Call] = field(default_factory=dict)
    """Those of the latest round, by id."""
    # How many rounds running a call has had the same result: up to the last round, and with this one.
    earlier: dict[str, int] = field(default_factory=dict)
    now: dict[str, int] = field(default_factory=dict)
    stuck: dict[str, str] = field(default_factory=dict)
    """Calls that had one result too often, each with that result's key."""
    moved_on: list[str] = field(default_factory=list)
    """Those that have had another result since, as when a job is polled."""

    def read(self, message: Message) -> _Call | None:
        """The call, if this is its result once too often."""
        if message["type"] == "human":
            self.earlier, self.now, self.stuck = {}, {}, {}  # a person asking again is no loop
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
class _WholeList(Follower):
    rounds: _Rounds = field(default_factory=_Rounds)
    repeats: list[tuple[_Call, str | None]] = field(default_factory=list)

    def restart(self) -> None:
        self.rounds, self.repeats = _Rounds(), []

    def read(self, ref: Ref, message: Message) -> None:
        if call := self.rounds.read(message):
            self.repeats.append((call, message["id"]))


@dataclass
class RepeatedToolCall(Check):
    lanes: dict[int, _Rounds] = field(default_factory=dict)
    handed_in: dict[str, _WholeList] = field(default_factory=dict)
    told: dict[str, tuple[int, Finding]] = field(default_factory=dict)
    """Each call once, in the lane that began first."""

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterable[Finding]:
        for change in snapshot.changes:
            if changes_a_chat(run.table, change):
                for call, message_id in self._repeats(run, snapshot, lane, change):
                    if str(call) not in self.told or lane.first < self.told[str(call)][0]:
                        self.told.pop(str(call), None)
                        self.told[str(call)] = lane.first, _finding(snapshot, change, call, message_id)
                moved_on = self.lanes[lane.first].moved_on
                while moved_on:
                    self.told.pop(moved_on.pop(), None)
        return ()

    def _repeats(self, run: Run, snapshot: Snapshot, lane: Lane, change: Change) -> list[tuple[_Call, str | None]]:
        rounds = self.lanes.get(lane.first)
        if change.after and is_handed_in(snapshot, change) and not (rounds and rounds.calls):
            whole = self.handed_in.setdefault(place_of(snapshot, change), _WholeList())
            whole.move_to(run.table, change.after)
            self.lanes[lane.first] = whole.rounds.copy()
            return whole.repeats
        if rounds is None:
            rounds = self.lanes[lane.first] = _Rounds()
        return [
            (call, message["id"]) for _, message in new_messages(run.table, change) if (call := rounds.read(message))
        ]

    def end_lane(self, lane: Lane) -> Iterable[Finding]:
        self.lanes.pop(lane.first, None)
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        return (finding for _, finding in self.told.values())


def _finding(snapshot: Snapshot, change: Change, call: _Call, message_id: str | None) -> Finding:
    text = (
        f"{call[0]} was called {_TIMES} times running with {brief(json.loads(call[1]), 60)}, and gave the same "
        "result each time."
    )
    node = next((write.node for write in change.writes), None)
    return Finding("repeated-tool-call", "warning", snapshot.index, change.field, node, text, _FIX, message_id, call[0])


class EndlessLoop(Check):
    """The run hit its step limit. Where its routers kept reading the same values, more steps would not help."""

    def conclude(self, run: Run) -> Iterator[Finding]:
        for halt in run.halts:
            limit = halt.error.type if halt.error and halt.last >= 0 else None
            if limit not in ("GraphRecursionError", "StepLimit"):
                continue
            if finding := _endless(run, halt.last, is_graphs_limit=limit != "StepLimit"):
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
    message = f"The run hit its step limit going round {listed(looping)}. "
    for node in routed:
        assert node.router is not None
        read = node.router.fields
        if node.router.complete and read and all(len({item.state.get(name) for item in steps}) == 1 for name in read):
            values = ", ".join(f"{name} = {excerpt(run.table, steps[-1].state.get(name), 30)}" for name in read)
            message += f"The router after {node.name} reads only what no step changes: {values}."
            fix = cure("Return a new value from a node in the loop.", fixes.returning(read[0], "new_value"))
            at = _unchanged_since(run, steps[0], read)
            return at_line(Finding("endless-loop", "warning", at, read[0], node.name, message, fix), node.router_code)
    if not is_graphs_limit:
        return None
    has_no_choice = not routed and not any(task.goto for snapshot in steps for task in snapshot.tasks)
    message += "Nothing in the loop can leave it." if has_no_choice else "Its way out was never chosen."
    severity: Severity = "warning" if has_no_choice else "note"
    source = routed[0].name if routed else looping[-1]
    return Finding("endless-loop", severity, steps[0].index, None, source, message, _way_out(graph, source, looping))


def _unchanged_since(run: Run, snapshot: Snapshot, fields: list[str]) -> int:
    """The first step of the stretch in which these fields are as they are at `snapshot`."""
    first = snapshot.index
    for index in reversed(run.indexes_in(snapshot.task, end=snapshot.index)):
        earlier = run.snapshots[index]
        if earlier.source != "step" or any(earlier.state.get(name) != snapshot.state.get(name) for name in fields):
            break
        first = index
    return first


def _way_out(graph: GraphInfo, source: str, looping: list[str]) -> str:
    following = next((edge.target for edge in graph.edges if edge.source == source and edge.target in looping), source)
    return cure(
        f"Give the loop a way out, in place of the edge that leaves {source}.",
        f'builder.add_conditional_edges("{source}", lambda state: END if is_done(state) else "{following}")',
    )


# Nodes that start again.

_RETRIED = (
    "a retry",
    cure(
        "Retry only the call that fails, inside the node; or give the effect a key from the state.",
        "reply = RunnableLambda(fetch).with_retry().invoke(request)",
    ),
)
_RESUMED = "going on after a pause or a failure"


class NodeRanAgain(Check):
    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        times = task.ran_before + len(task.attempts)
        if times < 2 or not task.attempts or task.reused:
            return
        info = node_info(run, run.snapshots[at], task.node)
        if info and (info.is_graph or (info.is_library and not info.tools)):
            return  # a subgraph goes on where it was, and a library's middleware is written for this
        why, fix = _RETRIED if len(task.attempts) > 1 else (_RESUMED, _pausing_before(task.node))
        message = f"{task.node} ran {times} times: {why} starts it from its first line, side effects and all."
        yield Finding("node-ran-again", "note", at, None, task.node, message, fix)


def _pausing_before(node: str) -> str:
    return cure(
        "Put side effects after interrupt(), or in a @task, whose result is reused. Or pause between nodes, so that "
        "none restarts.",
        f'graph = builder.compile(checkpointer=checkpointer, interrupt_before=["{node}"])',
    )
