"""Checks for tool calls and results that do not pair up, in the state or in what a model was sent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from statereel.checks import fixes
from statereel.checks.check import Check, Namespace
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import (
    MessageFollower,
    as_message,
    change_to,
    changes_a_chat,
    chat_in,
    field_path,
    is_opened,
    is_subgraph_input,
    message_writer,
    node_info,
    node_path,
    unfinished_tasks,
)
from statereel.checks.senders import Sent, known_requests
from statereel.model.continuation import MESSAGE_FILE_CHECKPOINT
from statereel.model.messages import Fault, Message, Pairing, calls_of
from statereel.model.records import Change, Finding, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import Ref

_CODES = {"unanswered": "unanswered-tool-call", "orphan": "orphan-tool-result"}


# The wording of the findings


def _is_signal(run: Run, snapshot: Snapshot, fault: Fault, pairing: Pairing) -> bool:
    """Returns whether the graph chose to end on a call that none of its nodes can run, as many do to say "done"."""
    if snapshot.source != "step" or fault.is_malformed or fault.tool in pairing.answered.values():
        return False
    graph = run.target_info(run.invocations[snapshot.invocation]).graph
    nodes, graphs = graph.all_nodes(), graph.all_graphs()
    chooses = any(node.router for node in nodes) or any(edge.conditional for item in graphs for edge in item.edges)
    return (chooses or any(task.goto for task in snapshot.tasks)) and not any(
        fault.tool in node.tools for node in nodes
    )


def _pair_finding(run: Run, snapshot: Snapshot, fault: Fault, name: str | None, node: str | None) -> Finding:
    """Returns the finding for one fault. `name` is the field, or None if only the model's input is broken."""
    message = f"{fault} OpenAI and Anthropic reject such a history."
    return Finding(
        code=_CODES.get(fault.kind, "tool-result-order"),
        severity="error",
        at=snapshot.index,
        field=name,
        node=node,
        message=message,
        fix=_fix(run, snapshot, fault, name),
        message_id=fault.message_id,
        subject=fault.tool,
    )


def _sent_finding(sent: Sent, fault: Fault) -> Finding:
    """Returns the finding for a fault that a request has, in case the state does not."""

    def has_it(items: list[Ref]) -> bool:
        history = _History()
        history.read(sent.run.table, items)
        return any((item.kind, item.call_id) == (fault.kind, fault.call_id) for item in history.pairing.faults())

    finding, middleware = (
        _pair_finding(sent.run, sent.snapshot, fault, None, sent.task.node),
        sent.changer("messages", has_it),
    )
    finding.message = (
        f"{fault} {sent.sender(middleware)} broke the pair on its way to the model: the state is fine. OpenAI and "
        "Anthropic reject such a request."
    )
    return sent.blamed(finding, middleware)


def _skipped_calls(finding: Finding, tools: list[str]) -> Finding:
    """Returns the finding for a call that a node left out, while it ran others of the same reply."""
    fault = finding.message.partition(". ")[0]
    message = f"{fault}, though other calls of the same reply have theirs. OpenAI and Anthropic reject such a history."
    listed = f"[{', '.join(dict.fromkeys(tools))}]" if all(name.isidentifier() for name in tools) else "tools"
    fix = make_fix("Run every call. Give the ToolNode all of your tools.", f"return ToolNode({listed}).invoke(state)")
    return replace(finding, message=message, fix=fix)


def _fix(run: Run, snapshot: Snapshot, fault: Fault, field: str | None) -> str:
    graph, name = run.graph_at(snapshot), field or "messages"
    history = fixes.read_field(graph, name)
    if fault.kind == "late":
        code = fixes.appending(graph, name, "[*results, other_message]")
        return make_fix("Add any other message only after the results.", code)
    if fault.kind == "twice":
        return make_fix(
            "Answer each call once.",
            f'answered = {{message.tool_call_id for message in {history} if message.type == "tool"}}\n'
            + fixes.appending(graph, name, "[item for item in results if item.tool_call_id not in answered]"),
        )
    if fault.kind == "orphan" or field is None:
        return make_fix(
            "Cut where a turn starts, so that a call and its result stay together.",
            f'kept = trim_messages({history}, max_tokens=20, token_counter=len, start_on="human")',
        )
    if fault.is_malformed:
        advice = "In a node after the model, report the error to it so that it can try again."
        text, calls = "f\"The arguments are not valid JSON: {call['error']}\"", "invalid_tool_calls"
    else:
        advice = "Answer every call, even a cancelled one, before anything else is added."
        text, calls = '"Cancelled."', "tool_calls"
    if not run.table.is_messages(snapshot.state.get(name)):
        result, calls = f'{{"role": "tool", "content": {text}, "tool_call_id": call["id"]}}', f'["{calls}"]'
    else:
        result, calls = f'ToolMessage({text}, tool_call_id=call["id"])', f".{calls}"
    code = f"results = [{result} for call in {history}[-1]{calls}]\n{fixes.appending(graph, name, 'results')}"
    return make_fix(advice, code)


def _moved_to_handoff(run: Run, finding: Finding, at: int, node: str) -> Finding:
    """Returns the finding moved to the handoff that caused it, with a message and a fix to match."""
    snapshot, name = run.snapshots[at], finding.field or "messages"
    if finding.code == "orphan-tool-result":
        how = "handed only the result to the parent, which has not seen the subgraph's messages"
        pair = f"[{fixes.read_field(run.graph_at(snapshot), name)}[-1], result]"
        code = f'return Command(graph=Command.PARENT, goto=destination, update={{"{name}": {pair}}})'
        fix = make_fix("Hand off with the call as well as its result.", code)
    else:
        how = "handed off to the parent before the call had a result"
        fix = fixes.one_call_at_a_time(run.graph_at(snapshot))
    fault = finding.message.partition(". ")[0]
    message = f"{fault}: {node_path(snapshot, node)} {how}. OpenAI and Anthropic reject such a history."
    return replace(finding, at=at, node=node, message=message, fix=fix)


# Finding the faults


@dataclass
class _History(MessageFollower):
    """The pairing of calls and results in one list of messages."""

    pairing: Pairing = field(default_factory=Pairing)
    once_answered: set[str] = field(default_factory=set)
    """Calls that had a result before the list was last rewritten."""
    has_human: bool = False
    """Whether the list has a human message. `had_human` says the same of its earlier versions."""
    had_human: bool = False

    def restart(self) -> None:
        self.once_answered.update(self.pairing.answered)
        self.had_human |= self.has_human
        self.pairing, self.has_human = Pairing(), False

    def read_message(self, ref: Ref, message: Message) -> None:
        self.pairing.add(message)
        self.has_human |= message["type"] == "human"

    def forget(self, oldest: list[Message]) -> bool:
        """A history without faults needs no second reading when whole rounds are trimmed from its start."""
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
        return _History(ref=self.ref, pairing=self.pairing.copy(), has_human=self.has_human)


def _tool_node(run: Run, snapshot: Snapshot, names: list[str]) -> str | None:
    infos = [(name, node_info(run, snapshot, name)) for name in names]
    return next((name for name, info in infos if (info and info.tools) or "tool" in name), None)


def _is_model_output_only(run: Run, snapshot: Snapshot, history: _History) -> bool:
    """Returns whether this is a saved stream with no tool messages at all, which cannot show if a call was answered."""
    is_from_file = snapshot.checkpoint and snapshot.checkpoint.id == MESSAGE_FILE_CHECKPOINT
    if not is_from_file or not is_opened(run, snapshot) or run.snapshots[0].source == "input":
        return False
    has_results = history.pairing.answered or history.once_answered
    return not has_results and all(fault.kind == "unanswered" for fault in history.pairing.faults())


def _faults(run: Run, snapshot: Snapshot, name: str, history: _History) -> list[Fault]:
    """Returns the history's faults, leaving out calls that are still waiting for their result."""
    faults = history.pairing.faults()
    # A list without a human message may be just a collection of results.
    if not faults or not (name == "messages" or history.has_human or history.had_human):
        return []
    if _is_model_output_only(run, snapshot, history):
        faults = [fault for fault in faults if fault.kind != "unanswered"]
    # Saved data may not say what was next, and a subgraph's last call may be for its parent to run.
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
    """Returns the faults of one message field at one snapshot, which may be the preview of an edit."""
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
) -> Finding | None:
    """Returns the finding for a fault. A final call that only says "done" is one once the history continues."""
    if earlier:
        return earlier
    is_last_word = history.pairing.is_newest(fault) and fault.call_id not in history.once_answered
    if is_last_word and _is_signal(run, snapshot, fault, history.pairing):
        return None
    node = message_writer(run, change_to(snapshot, name), fault.message_id)
    return _pair_finding(run, snapshot, fault, name, node or next(iter(snapshot.nodes), None))


def _answered_beside(run: Run, snapshot: Snapshot, name: str, history: _History, fault: Fault) -> list[str]:
    """If other calls of the same reply have their results, returns the tools of all its calls."""
    if fault.kind != "unanswered" or fault.is_malformed or fault.call_id in history.once_answered:
        return []
    replies = (calls_of(message) for message in chat_in(run.table, snapshot.state.get(name))[fault.position :])
    calls = next(replies, [])
    return (
        [str(call["name"]) for call in calls]
        if any(call.get("id") in history.pairing.answered for call in calls)
        else []
    )


@dataclass
class _NamespacePairs:
    """The message fields of one namespace. `histories` is keyed by field, and the other dicts by `_key`."""

    is_root: bool
    histories: dict[str, _History] = field(default_factory=dict)
    open: dict[str, Finding] = field(default_factory=dict)
    """The faults that its latest snapshot has."""
    began: dict[str, Finding] = field(default_factory=dict)
    """Every fault that it has had, at the snapshot where that fault began."""
    passed_over: dict[str, tuple[int, str]] = field(default_factory=dict)
    """Calls that a tool step left without a result, with its snapshot and node."""

    def see(self, run: Run, snapshot: Snapshot) -> None:
        earlier, self.open = self.open, {}
        for name, history in self.histories.items():
            for fault in _faults(run, snapshot, name, history):
                key = _key(fault.kind, fault.call_id)
                finding = _finding(run, snapshot, name, history, fault, earlier.get(key))
                if finding is None:
                    continue
                if fault.kind == "late" and (cause := earlier.get(_key("unanswered", fault.call_id))):
                    finding = replace(finding, at=cause.at, node=cause.node)  # where the other message came between
                elif key not in earlier and key in self.passed_over:
                    finding.at, finding.node = self.passed_over[key]
                if key not in earlier and (siblings := _answered_beside(run, snapshot, name, history, fault)):
                    finding = _skipped_calls(finding, siblings)
                self.open[key] = finding
        for key, finding in self.open.items():
            began = self.began.get(key)
            if self.is_root or began is None or began == earlier.get(key) or finding.at < began.at:
                self.began[key] = finding
        waiting = [fault for history in self.histories.values() for fault in history.pairing.faults()]
        if (waiting or self.passed_over) and (node := _tool_node(run, snapshot, snapshot.nodes)):
            self.passed_over = {_key(fault.kind, fault.call_id): (snapshot.index, node) for fault in waiting}

    def lasting(self, first: int) -> set[str]:
        """Returns the keys of the open faults, except those that a subgraph already had in its input."""
        return {key for key, finding in self.open.items() if self.is_root or finding.at != first}


@dataclass
class _Sent:
    """What each node sent to a model."""

    histories: dict[str, _History] = field(default_factory=dict)
    broken: dict[str, Finding] = field(default_factory=dict)

    def see(self, run: Run, snapshot: Snapshot, task: Task) -> list[Sent]:
        """Returns those of the task's requests that have no fault."""
        whole = []
        for sent in known_requests(run, snapshot, task):
            history = self.histories.setdefault(task.node, _History())
            history.move_to(run.table, sent.call.messages)
            history.once_answered.clear()  # of no use here, and it would only grow
            faults = history.pairing.faults()
            whole += [] if faults else [sent]
            for fault in faults:
                if (key := _key(fault.kind, fault.call_id)) not in self.broken:
                    self.broken[key] = _sent_finding(sent, fault)
        return whole


@dataclass
class BrokenPairs(Check):
    """Finds unpaired calls and results that last to the end of the run, or that a model was sent.

    A fault that an edit repaired is not reported.
    """

    namespaces: dict[int, _NamespacePairs] = field(default_factory=dict)
    subgraph_inputs: dict[str, _History] = field(default_factory=dict)
    sent: _Sent = field(default_factory=_Sent)
    repaired: dict[str, tuple[int, bool]] = field(default_factory=dict)
    """For each fault, the newest namespace that had an edit, and whether its last edit removed the fault."""
    handed_off: dict[str, tuple[int, str]] = field(default_factory=dict)
    """Calls that a handoff left unanswered, and results that it passed without their call: the snapshot and node."""
    mended_when_sent: set[str] = field(default_factory=set)
    """The faults of the state that a later request did not have, as when a middleware patches them."""
    # These two are collected from the namespaces that have ended.
    began: dict[str, Finding] = field(default_factory=dict)
    lasting: set[str] = field(default_factory=set)

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        for task in snapshot.tasks:
            whole = self.sent.see(run, snapshot, task) if task.calls else []
            if whole and (pairs := self.namespaces.get(namespace.first)) and pairs.open:
                self.mended_when_sent |= _mended_in(run, pairs, whole)
        changes = {
            change.field: change for change in snapshot.changes if change.after and changes_a_chat(run.table, change)
        }
        if namespace.first not in self.namespaces:
            if not changes:
                return ()
            self.namespaces[namespace.first] = _NamespacePairs(is_root=namespace.is_root)
        pairs = self.namespaces[namespace.first]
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
                if key not in self.repaired or self.repaired[key][0] <= namespace.first:
                    self.repaired[key] = namespace.first, key not in pairs.open
        return ()

    def _note_handoff(self, run: Run, snapshot: Snapshot, pairs: _NamespacePairs) -> None:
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
        if not is_subgraph_input(snapshot, change):
            return _History()
        history = self.subgraph_inputs.setdefault(field_path(snapshot, change), _History())
        history.move_to(run.table, snapshot.state[change.field])
        history.once_answered.clear()
        return history.without_past()

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        if pairs := self.namespaces.pop(namespace.first, None):
            _keep_earliest(self.began, pairs.began)
            self.lasting |= pairs.lasting(namespace.first)
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        began, lasting = dict(self.began), set(self.lasting)
        for first, pairs in self.namespaces.items():
            _keep_earliest(began, pairs.began)
            lasting |= pairs.lasting(first)
        sent, unfinished = dict(self.sent.broken), _Sent()
        for at, task in unfinished_tasks(run):
            unfinished.see(run, run.snapshots[at], task)
        _keep_earliest(sent, unfinished.broken)
        repaired = {key for key, (_, is_repaired) in self.repaired.items() if is_repaired}
        for key in sorted((lasting - self.mended_when_sent | sent.keys()) - repaired):
            finding = began[key] if key in began else sent[key]
            yield _moved_to_handoff(run, finding, *self.handed_off[key]) if key in self.handed_off else finding


def _mended_in(run: Run, pairs: _NamespacePairs, whole: list[Sent]) -> set[str]:
    """Returns the open faults, if one of these faultless requests is the conversation that has them."""
    newest = {run.table.last(history.ref) for history in pairs.histories.values() if history.ref}
    is_sent = any(
        sent.is_an_agents or (len(sent.items) > 2 and not newest.isdisjoint(sent.items[-3:])) for sent in whole
    )
    return set(pairs.open) if is_sent else set()


def _keep_earliest(kept: dict[str, Finding], others: dict[str, Finding]) -> None:
    kept |= {key: finding for key, finding in others.items() if key not in kept or finding.at < kept[key].at}
