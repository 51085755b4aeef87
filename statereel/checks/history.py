"""Tool calls and results that do not pair up, in the state or in what a model was sent."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from statereel.checks.reading import all_tasks, message_writer, node_info
from statereel.model.messages import Fault, Pairing
from statereel.model.records import Finding, Snapshot
from statereel.model.run import Run
from statereel.model.values import Ref, Values

_Key = tuple[str, str]
_ORDER = (
    "tool-result-order",
    """# Keep each result directly after its call, and only one.
return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *reordered]}""",
)
_CODES = {
    "unanswered": (
        "unanswered-tool-call",
        """# Answer every call, even a cancelled one, or remove the call with its result.
return {"messages": [ToolMessage("Cancelled.", tool_call_id=CALL)]}""",
    ),
    "orphan": (
        "orphan-tool-result",
        """# Cut where a turn starts, so that a call and its result stay together.
trim_messages(messages, max_tokens=20, token_counter=len, start_on="human")""",
    ),
    "late": _ORDER,
    "twice": _ORDER,
}


@dataclass
class _History:
    """Follows one list from value to value, reading only what is new."""

    table: Values
    ref: Ref | None = None
    pairing: Pairing = field(default_factory=Pairing)
    answered: set[str] = field(default_factory=set)
    is_chat: bool = False
    """A list with no person in it may be a mere collection of results."""

    @classmethod
    def of_field(cls, table: Values, name: str) -> "_History":
        return cls(table, is_chat=name == "messages")

    def move_to(self, ref: Ref) -> None:
        tail = self.table.appended(self.ref, ref) if self.ref else None
        if tail is None:
            self.answered |= self.pairing.answered
            self.pairing, tail = Pairing(), self.table.items(ref)
        messages = [self.table.parsed(item) for item in tail if self.table.kind(item) == "message"]
        self.is_chat = self.is_chat or any(message["type"] == "human" for message in messages)
        self.pairing.extend(messages)
        self.ref = ref


def _tool_node(run: Run, snapshot: Snapshot, names: list[str]) -> str | None:
    infos = [(name, node_info(run, snapshot, name)) for name in names]
    return next((name for name, info in infos if (info and info.tools) or "tool" in name), None)


def _faults(run: Run, snapshot: Snapshot, history: _History) -> list[Fault]:
    if not history.is_chat:
        return []
    # Data from elsewhere may not say what was next, and a subgraph's last call may be for its parent to run.
    is_read = run.invocations[snapshot.invocation].kind == "open" and snapshot.source != "edit"
    goes_on = bool(snapshot.next or snapshot.path or (is_read and snapshot is not run.snapshots[-1]))
    tool_is_next = bool(_tool_node(run, snapshot, snapshot.next))
    # A call that has lost its result is not waiting for one, unless the tool is about to run again.
    return [
        fault
        for fault in history.pairing.faults()
        if not (
            goes_on and history.pairing.is_newest(fault) and (tool_is_next or fault.call_id not in history.answered)
        )
    ]


def faults_at(run: Run, snapshot: Snapshot, name: str) -> list[Fault]:
    """The faults of one message field at one snapshot, which may be the preview of an edit."""
    history = _History.of_field(snapshot.table, name)
    before = next((change.before for change in snapshot.changes if change.field == name), None)
    for ref in (before, snapshot.state.get(name)):
        if ref and snapshot.table.kind(ref) == "list":
            history.move_to(ref)
    return _faults(run, snapshot, history)


def _finding(fault: Fault, snapshot: Snapshot, name: str | None, node: str | None, more: str = "") -> Finding:
    code, fix = _CODES[fault.kind]
    message = f"{fault}{more} OpenAI and Anthropic reject such a history."
    fix = fix.replace("CALL", repr(fault.call_id))
    return Finding(code, "error", snapshot.index, name, node, message, fix, fault.message_id, fault.call_id)


def broken_pairs(run: Run) -> Iterator[Finding]:
    """Those that last to the end, and those that a model was sent. One that an edit mended is left out."""
    began: dict[_Key, Finding] = {}
    lasting: set[_Key] = set()
    mended: set[_Key] = set()
    for task, lane in run.lanes().items():
        histories: dict[str, _History] = {}
        open: dict[_Key, Finding] = {}
        passed_over: dict[_Key, tuple[int, str]] = {}  # calls that a tool step left without a result
        for snapshot in lane:
            changes = {change.field: change for change in snapshot.changes if change.messages and change.after}
            for name, change in changes.items():
                history = histories.setdefault(name, _History.of_field(run.table, name))
                history.move_to(snapshot.state[change.field])
            now: dict[_Key, tuple[Fault, str]] = {
                (f.kind, f.call_id): (f, name) for name, h in histories.items() for f in _faults(run, snapshot, h)
            }
            if snapshot.source == "edit":
                mended = (mended | (open.keys() - now.keys())) - now.keys()
            earlier, open = open, {}
            for key, (fault, name) in now.items():
                open[key] = earlier.get(key) or _finding(
                    fault, snapshot, name, message_writer(run, changes.get(name), fault.message_id)
                )
                if cause := fault.kind == "late" and earlier.get(("unanswered", fault.call_id)):
                    open[key].at, open[key].node = cause.at, cause.node  # where the other message came between
                elif key not in earlier and key in passed_over:
                    open[key].at, open[key].node = passed_over[key]
            if node := _tool_node(run, snapshot, snapshot.nodes):
                waiting = [fault for h in histories.values() for fault in h.pairing.faults()]
                passed_over = {(fault.kind, fault.call_id): (snapshot.index, node) for fault in waiting}
            began |= {k: f for k, f in open.items() if task is None or k not in began or f.at < began[k].at}
        lasting |= {key for key, finding in open.items() if task is None or finding.at != lane[0].index}
    sent = dict(_sent_broken(run))
    for key in (lasting | sent.keys()) - mended:
        yield began[key] if key in began else sent[key]


def _sent_broken(run: Run) -> Iterator[tuple[_Key, Finding]]:
    histories: dict[str, _History] = {}
    seen: set[_Key] = set()
    for snapshot, task in all_tasks(run):
        for call in task.calls:
            history = histories.setdefault(task.node, _History(run.table))
            history.move_to(call.messages)
            for fault in history.pairing.faults():
                if (key := (fault.kind, fault.call_id)) not in seen:
                    seen.add(key)
                    more = f" The state is sound; {task.node} cut what it sent to the model."
                    yield key, _finding(fault, snapshot, None, task.node, more)
