"""Tool calls and results that do not pair up, in the state or in what a model was sent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from statereel.checks import fixes
from statereel.checks.check import Check, Lane
from statereel.checks.fixes import cure
from statereel.checks.inspection import (
    Follower,
    as_message,
    change_to,
    changes_a_chat,
    is_handed_in,
    is_opened,
    message_writer,
    node_info,
    place,
    place_of,
    unfinished_tasks,
)
from statereel.model.graph import GraphInfo, NodeInfo
from statereel.model.messages import Fault, Message, Pairing, calls_of
from statereel.model.records import Change, Finding, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import Ref

# What to say of a tool call and a result that do not pair up. history.py finds them.

_CODES = {"unanswered": "unanswered-tool-call", "orphan": "orphan-tool-result"}


def _nodes_in(graph: GraphInfo) -> list[NodeInfo]:
    return [inner for node in graph.nodes for inner in (node, *(_nodes_in(node.subgraph) if node.subgraph else ()))]


def is_signal(run: Run, snapshot: Snapshot, fault: Fault, pairing: Pairing) -> bool:
    """Whether a graph chose to end on a call that none of its nodes would run, as many do to say "done"."""
    if snapshot.source != "step" or fault.is_malformed or fault.tool in pairing.answered.values():
        return False
    graph = run.target_info(run.invocations[snapshot.invocation]).graph
    nodes = _nodes_in(graph)
    graphs = [graph, *(node.subgraph for node in nodes if node.subgraph)]
    chooses = any(node.router for node in nodes) or any(edge.conditional for item in graphs for edge in item.edges)
    return (chooses or any(task.goto for task in snapshot.tasks)) and not any(
        fault.tool in node.tools for node in nodes
    )


def pair_finding(
    run: Run, snapshot: Snapshot, fault: Fault, name: str | None, node: str | None, is_note: bool = False
) -> Finding:
    """`name` is None where only what a model was sent is broken."""
    message = f"{fault} OpenAI and Anthropic reject such a history."
    if is_note:
        message = f"{fault} The run ended on it, perhaps as a signal. A later turn would send a model a broken history."
    elif name is None:
        message = f"{fault} The state is sound; {node} cut what it sent to the model. OpenAI and Anthropic reject that."
    return Finding(
        code=_CODES.get(fault.kind, "tool-result-order"),
        severity="note" if is_note else "error",
        at=snapshot.index,
        field=name,
        node=node,
        message=message,
        fix=_fix(run, snapshot, fault, name),
        message_id=fault.message_id,
        subject=fault.tool,
    )


def _fix(run: Run, snapshot: Snapshot, fault: Fault, field: str | None) -> str:
    graph, name = run.graph_at(snapshot), field or "messages"
    history = fixes.read(graph, name)
    if fault.kind == "late":
        code = fixes.appending(graph, name, "[*results, other_message]")
        return cure("Add any other message only after the results.", code)
    if fault.kind == "twice":
        return cure(
            "Answer each call once.",
            f'answered = {{message.tool_call_id for message in {history} if message.type == "tool"}}\n'
            + fixes.appending(graph, name, "[item for item in results if item.tool_call_id not in answered]"),
        )
    if fault.kind == "orphan" or field is None:
        return cure(
            "Cut where a turn starts, so that a call and its result stay together.",
            f'kept = trim_messages({history}, max_tokens=20, token_counter=len, start_on="human")',
        )
    if fault.is_malformed:
        advice = "Tell the model, in a node after it, so that it can try again."
        text, calls = "f\"The arguments are not valid JSON: {call['error']}\"", "invalid_tool_calls"
    else:
        advice = "Answer every call, even a cancelled one, before anything else is added."
        text, calls = '"Cancelled."', "tool_calls"
    if not run.table.is_messages(snapshot.state.get(name)):
        result, calls = f'{{"role": "tool", "content": {text}, "tool_call_id": call["id"]}}', f'["{calls}"]'
    else:
        result, calls = f'ToolMessage({text}, tool_call_id=call["id"])', f".{calls}"
    code = f"results = [{result} for call in {history}[-1]{calls}]\n{fixes.appending(graph, name, 'results')}"
    return cure(advice, code)


def after_handoff(run: Run, finding: Finding, at: int, node: str) -> Finding:
    """The same finding, where it began."""
    snapshot, name = run.snapshots[at], finding.field or "messages"
    if finding.code == "orphan-tool-result":
        how = "handed only the result to the parent, which has not seen the subgraph's messages"
        pair = f"[{fixes.read(run.graph_at(snapshot), name)}[-1], result]"
        code = f'return Command(graph=Command.PARENT, goto=destination, update={{"{name}": {pair}}})'
        fix = cure("Hand off with the call as well as its result.", code)
    else:
        how = "handed off to the parent before it had one"
        fix = fixes.one_call_at_a_time(run.graph_at(snapshot))
    fault = finding.message.partition(". ")[0]
    message = f"{fault}: {place(snapshot, node)} {how}. OpenAI and Anthropic reject such a history."
    return replace(finding, at=at, node=node, message=message, fix=fix)


# Tool calls and results that do not pair up, in the state or in what a model was sent.


@dataclass
class _History(Follower):
    pairing: Pairing = field(default_factory=Pairing)
    once_answered: set[str] = field(default_factory=set)
    """Calls that had a result before the list was last rewritten."""
    has_person: bool = False
    had_person: bool = False

    def restart(self) -> None:
        self.once_answered.update(self.pairing.answered)
        self.had_person |= self.has_person
        self.pairing, self.has_person = Pairing(), False

    def read(self, ref: Ref, message: Message) -> None:
        self.pairing.add(message)
        self.has_person |= message["type"] == "human"

    def forget(self, oldest: list[Message]) -> bool:
        """A sound history stays so when whole rounds leave its start."""
        pairing = self.pairing
        calls = {str(call.get("id")) for message in oldest for call in calls_of(message)}
        results = {str(message.get("tool_call_id")) for message in oldest if message["type"] == "tool"}
        if pairing.faults() or calls != results:
            return False
        self.once_answered.update(pairing.answered)
        for call in calls:
            pairing.answered.pop(call, None)
        pairing.count, pairing.turn = pairing.count - len(oldest), pairing.turn - len(oldest)
        return True

    def without_past(self) -> "_History":
        return _History(ref=self.ref, pairing=self.pairing.copy(), has_person=self.has_person)


def _tool_node(run: Run, snapshot: Snapshot, names: list[str]) -> str | None:
    infos = [(name, node_info(run, snapshot, name)) for name in names]
    return next((name for name, info in infos if (info and info.tools) or "tool" in name), None)


def _faults(run: Run, snapshot: Snapshot, name: str, history: _History) -> list[Fault]:
    faults = history.pairing.faults()
    # A list with no person in it may be a mere collection of results.
    if not faults or not (name == "messages" or history.has_person or history.had_person):
        return []
    # Data from elsewhere may not say what was next, and a subgraph's last call may be for its parent to run.
    is_last = snapshot.index == len(run.snapshots) - 1
    if not (snapshot.next or snapshot.path or (is_opened(run, snapshot) and not is_last)):
        return faults

    def is_waiting(fault: Fault) -> bool:
        if not history.pairing.is_newest(fault):
            return False
        # A call that has lost its result is not waiting for one, unless the tool is about to run again.
        return fault.call_id not in history.once_answered or bool(_tool_node(run, snapshot, snapshot.next))

    return [fault for fault in faults if not is_waiting(fault)]


def faults_at(run: Run, snapshot: Snapshot, name: str) -> list[Fault]:
    """The faults of one message field at one snapshot, which may be the preview of an edit."""
    history = _History()
    before = next((change.before for change in snapshot.changes if change.field == name), None)
    for ref in (before, snapshot.state.get(name)):
        if ref and snapshot.table.kind(ref) == "list":
            history.move_to(snapshot.table, ref)
    return _faults(run, snapshot, name, history)


def _key(kind: str, call_id: str) -> str:
    return f"{kind} {call_id}"


def _finding(
    run: Run, snapshot: Snapshot, name: str, history: _History, fault: Fault, earlier: Finding | None
) -> Finding:
    """A call that was taken for a signal becomes an error once the history goes on."""
    if earlier and earlier.severity != "note":
        return earlier
    is_last_word = history.pairing.is_newest(fault) and fault.call_id not in history.once_answered
    is_note = is_last_word and is_signal(run, snapshot, fault, history.pairing)
    if earlier and is_note:
        return earlier
    node = message_writer(run, change_to(snapshot, name), fault.message_id)
    return pair_finding(run, snapshot, fault, name, node or next(iter(snapshot.nodes), None), is_note)


@dataclass
class _LanePairs:
    """The message fields of one lane. All else here is by `_key`."""

    is_root: bool
    histories: dict[str, _History] = field(default_factory=dict)
    open: dict[str, Finding] = field(default_factory=dict)
    began: dict[str, Finding] = field(default_factory=dict)
    passed_over: dict[str, tuple[int, str]] = field(default_factory=dict)
    """Calls that a tool step left without a result, with its snapshot and node."""

    def see(self, run: Run, snapshot: Snapshot) -> None:
        earlier, self.open = self.open, {}
        for name, history in self.histories.items():
            for fault in _faults(run, snapshot, name, history):
                key = _key(fault.kind, fault.call_id)
                finding = _finding(run, snapshot, name, history, fault, earlier.get(key))
                if fault.kind == "late" and (cause := earlier.get(_key("unanswered", fault.call_id))):
                    finding = replace(finding, at=cause.at, node=cause.node)  # where the other message came between
                elif key not in earlier and key in self.passed_over:
                    finding.at, finding.node = self.passed_over[key]
                self.open[key] = finding
        for key, finding in self.open.items():
            began = self.began.get(key)
            if self.is_root or began is None or began == earlier.get(key) or finding.at < began.at:
                self.began[key] = finding
        waiting = [fault for history in self.histories.values() for fault in history.pairing.faults()]
        if (waiting or self.passed_over) and (node := _tool_node(run, snapshot, snapshot.nodes)):
            self.passed_over = {_key(fault.kind, fault.call_id): (snapshot.index, node) for fault in waiting}

    def lasting(self, first: int) -> set[str]:
        """What a subgraph was handed is not its own fault."""
        return {key for key, finding in self.open.items() if self.is_root or finding.at != first}


@dataclass
class _Sent:
    """What each node sent to a model."""

    histories: dict[str, _History] = field(default_factory=dict)
    broken: dict[str, Finding] = field(default_factory=dict)

    def see(self, run: Run, at: int, task: Task) -> None:
        for call in task.calls:
            history = self.histories.setdefault(task.node, _History())
            history.move_to(run.table, call.messages)
            history.once_answered.clear()  # of no use here, and it would only grow
            for fault in history.pairing.faults():
                if (key := _key(fault.kind, fault.call_id)) not in self.broken:
                    self.broken[key] = pair_finding(run, run.snapshots[at], fault, None, task.node)


@dataclass
class BrokenPairs(Check):
    """Those that last to the end, and those that a model was sent. One that an edit mended is left out."""

    lanes: dict[int, _LanePairs] = field(default_factory=dict)
    handed_in: dict[str, _History] = field(default_factory=dict)
    sent: _Sent = field(default_factory=_Sent)
    mended: dict[str, tuple[int, bool]] = field(default_factory=dict)
    """What the last edit in the newest lane did to each fault, with that lane."""
    handed_off: dict[str, tuple[int, str]] = field(default_factory=dict)
    """Calls that a handoff left unanswered, and results that it took along alone: the snapshot and the node."""
    # Of the lanes that have ended:
    began: dict[str, Finding] = field(default_factory=dict)
    lasting: set[str] = field(default_factory=set)

    def see(self, run: Run, snapshot: Snapshot, lane: Lane) -> Iterable[Finding]:
        for task in snapshot.tasks:
            self.sent.see(run, snapshot.index, task)
        changes = {
            change.field: change for change in snapshot.changes if change.after and changes_a_chat(run.table, change)
        }
        if lane.first not in self.lanes:
            if not changes:
                return ()
            self.lanes[lane.first] = _LanePairs(is_root=lane.is_root)
        pairs = self.lanes[lane.first]
        for name, change in changes.items():
            if name not in pairs.histories:
                pairs.histories[name] = self._history_for(run, snapshot, change)
            pairs.histories[name].move_to(run.table, snapshot.state[name])
        earlier = pairs.open
        pairs.see(run, snapshot)
        if snapshot.handoff:
            self._note_handoff(run, snapshot, pairs)
        if snapshot.source == "edit":
            for key in {**earlier, **pairs.open}:
                if key not in self.mended or self.mended[key][0] <= lane.first:
                    self.mended[key] = lane.first, key not in pairs.open
        return ()

    def _note_handoff(self, run: Run, snapshot: Snapshot, pairs: _LanePairs) -> None:
        task = next(task for task in snapshot.tasks if task.handoff is snapshot.handoff)
        for name, ref in task.handoff.update if task.handoff else ():
            if name not in pairs.histories or run.table.kind(ref) != "list":
                continue
            last = as_message(run.table, run.table.last(ref))
            for call in pairs.histories[name].pairing.waiting:
                if not last or last.get("tool_call_id") != call:
                    self.handed_off[_key("unanswered", call)] = snapshot.index, task.node
                elif run.table.length(ref) == 1:
                    self.handed_off[_key("orphan", call)] = snapshot.index, task.node

    def _history_for(self, run: Run, snapshot: Snapshot, change: Change) -> _History:
        if not is_handed_in(snapshot, change):
            return _History()
        history = self.handed_in.setdefault(place_of(snapshot, change), _History())
        history.move_to(run.table, snapshot.state[change.field])
        history.once_answered.clear()
        return history.without_past()

    def end_lane(self, lane: Lane) -> Iterable[Finding]:
        if pairs := self.lanes.pop(lane.first, None):
            _keep_earliest(self.began, pairs.began)
            self.lasting |= pairs.lasting(lane.first)
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        began, lasting = dict(self.began), set(self.lasting)
        for first, pairs in self.lanes.items():
            _keep_earliest(began, pairs.began)
            lasting |= pairs.lasting(first)
        sent, unfinished = dict(self.sent.broken), _Sent()
        for at, task in unfinished_tasks(run):
            unfinished.see(run, at, task)
        _keep_earliest(sent, unfinished.broken)
        mended = {key for key, (_, is_mended) in self.mended.items() if is_mended}
        for key in sorted((lasting | sent.keys()) - mended):
            finding = began[key] if key in began else sent[key]
            yield after_handoff(run, finding, *self.handed_off[key]) if key in self.handed_off else finding


def _keep_earliest(kept: dict[str, Finding], others: dict[str, Finding]) -> None:
    kept |= {key: finding for key, finding in others.items() if key not in kept or finding.at < kept[key].at}
