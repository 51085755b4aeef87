"""Checks for requests that a provider refuses, and says so when no check explains why a run failed."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from statereel.checks.check import Check, Namespace
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import join_names, messages_of, node_path, unfinished_tasks
from statereel.checks.provider_rules import ProviderObjection, position_on_the_wire, provider_of, request_objections
from statereel.checks.rules.request_size import overflow_finding
from statereel.checks.senders import Sent, known_requests
from statereel.model.calls import Raised
from statereel.model.json_text import cut, dumps
from statereel.model.message_writers import MessageWriters
from statereel.model.messages import Message, Pairing, calls_of
from statereel.model.model_calls import model_calls_in
from statereel.model.records import Finding, Severity, Snapshot, Task
from statereel.model.request_parts import RequestData, tool_name
from statereel.model.run import Run
from statereel.model.sent_messages import MessageFacts
from statereel.model.values import Ref

_OVERFLOW = re.compile(
    r"overflow|context.(length|window|size|limit)|(prompt|input|request|messages?)( is| was)? too (long|large)"
    r"|too many (input )?tokens|maximum (number of |allowed )?(input )?tokens|token (count|limit).* exceed",
    re.IGNORECASE,
)
_NOT_ABOUT_THE_REQUEST = re.compile(
    r"\b(40[1348]|429|50[0-4]|529)\b|rate.?limit|time.?out|timed out|connect|overloaded|unavailable|api.?key|authent",
    re.IGNORECASE,
)
_MESSAGE_INDEX = re.compile(r"(?:messages?|contents|input)(?:\[|\.| | at (?:index|position) )(\d+)")
_TOOL_INDEX = re.compile(r"(?:tools|function_declarations)[\[.](\d+)(?!\]\.function_decl)")
_NAME_IN_AN_ERROR = re.compile(r"""['"`]([\w.-]{3,})['"`]|(\b[A-Za-z]+_\w+)""")
_IN_ANY_ERROR = {"error", "message", "type", "code", "param", "text", "content", "name", "role", "model", "status"}
_MESSAGES_READ_PER_CALL = 50
_MOST_LISTED = 5
_Place = tuple[int, int, int]
"""A call's snapshot, its task's position there, and its own position in the task."""


def _quoted(error: Raised) -> str:
    text = cut(" ".join(error.message.split()), 300).rstrip(".")
    return f"{text}." if text.startswith(f"{error.type}(") else f"{error.type}: {text}."  # saved data has its repr


def is_refusal(error: Raised) -> bool:
    """Returns whether a model's error may be about what it was sent, rather than about the network or the account."""
    text = f"{error.type} {error.message}"
    return bool(_OVERFLOW.search(text)) or not _NOT_ABOUT_THE_REQUEST.search(text[:150])


def _was_handled(sent: Sent) -> bool:
    """Returns whether the node caught the error and sent something else, as after an overflow, or just tried again."""
    later = [call for call in sent.task.calls if call.order > sent.call.order and call.branch == sent.call.branch]
    return any(call.reply and (call.model == sent.call.model or call.messages != sent.call.messages) for call in later)


def _objection_to(sent: Sent, request: RequestData) -> ProviderObjection | None:
    """Returns the rule that the provider's error speaks of, or else one that the provider is known to have."""
    found, error = request_objections(request, sent.call.model), sent.call.error
    named = [item for item in found if error and re.search(item.error_words, error.message, re.IGNORECASE)]
    known = [item for item in found if provider_of(sent.call) in item.rejected_by]
    dropped = [item for item in found if not error and item.dropped_by == provider_of(sent.call)]
    return next(iter([item for item in named if item in known] or named or known or dropped), None)


@dataclass
class RequestRefused(Check):
    """Finds a request that was refused or that breaks its provider's rules, and the part of it that is at fault.

    Finding who wrote that part may read the whole run, so it is done once for each fault, in `conclude`.
    """

    suspects: dict[str, _Place] = field(default_factory=dict)
    credit: int = 0
    """How many messages may be read next. A fault stays in a history, so a long one is not read at every call."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        for number, task in enumerate(snapshot.tasks):
            for position, sent in enumerate(known_requests(run, snapshot, task) if task.calls else ()):
                if problem := self._problem_of(sent):
                    self.suspects.setdefault(f"{sent.node} {problem}", (snapshot.index, number, position))
        return ()

    def _problem_of(self, sent: Sent) -> str | None:
        call = sent.call
        if call.error:
            return call.error.type if is_refusal(call.error) and not _was_handled(sent) else None
        if provider_of(call) is None:
            return None
        self.credit += _MESSAGES_READ_PER_CALL
        if self.credit < sent.run.table.length(call.messages):
            return None
        self.credit = 0
        objection = _objection_to(sent, RequestData.of(sent.run.table, call))
        return objection.verdict if objection else None

    def conclude(self, run: Run) -> Iterator[Finding]:
        writers, calls = MessageWriters(run), list[Sent]()
        for at, number, position in self.suspects.values():
            calls.append(known_requests(run, run.snapshots[at], run.snapshots[at].tasks[number])[position])
        for at, task in unfinished_tasks(run):
            failed = [sent for sent in known_requests(run, run.snapshots[at], task) if sent.call.error]
            calls += [sent for sent in failed if self._problem_of(sent)][-1:]
        for sent in calls:
            if finding := _explained(sent, writers):
                yield finding


def _explained(sent: Sent, writers: MessageWriters) -> Finding | None:
    error, request = sent.call.error, RequestData.of(sent.run.table, sent.call)
    if error and _OVERFLOW.search(f"{error.type} {error.message}"):
        return overflow_finding(sent, _quoted(error), writers)
    objection, pairing = _objection_to(sent, request), Pairing()
    for message in request.messages:
        pairing.add(message)
    if error and pairing.faults() and (objection is None or re.search("tool.?(call|use|result)|'tool'", error.message)):
        return None  # BrokenPairs reports it
    if objection:
        return _breaks_a_rule(sent, request, objection, writers)
    return (_named_by_the_error(sent, request, error, writers) or _unexplained_refusal(sent, error)) if error else None


def _breaks_a_rule(sent: Sent, request: RequestData, objection: ProviderObjection, writers: MessageWriters) -> Finding:
    error, table = sent.call.error, sent.run.table
    if error:
        message = f"{objection.problem} The request from {sent.node} was refused with {_quoted(error)}"
    else:
        message = f"{objection.problem} {sent.node} sent that to {sent.call.model}. {objection.verdict}"
    part = "tools" if objection.position is None else "messages"
    fix = sent.fix(objection.advice, objection.cure, part)
    severity: Severity = "error" if error else "warning"
    code = "request-refused" if error or objection.rejected_by else "prompt-not-sent"
    finding = Finding(code, severity, sent.snapshot.index, None, sent.task.node, message, fix)
    finding.subject = objection.verdict

    def has_it(items: list[Ref]) -> bool:
        system = [item for item in request.messages[:1] if item["type"] == "system" and items != sent.items]
        messages = [*system, *(message for _, message in messages_of(table, items))]
        found = request_objections(replace(request, messages=messages), sent.call.model)
        return any(other.problem == objection.problem for other in found)

    if objection.position is None or not request.messages:
        return _by_sender(sent, finding, part)
    ref = sent.items[objection.position]
    histories = [table.items(item) for item in _state_before(sent).values() if table.is_messages(item)]
    is_in_the_state = any(ref in history and has_it(history) for history in histories)
    moved = sent.moved_to_writer(finding, ref, writers) if is_in_the_state else None
    return moved or _by_sender(sent, finding, part, has_it)


def _state_before(sent: Sent) -> dict[str, Ref]:
    snapshot = sent.snapshot
    if not any(task is sent.task for task in snapshot.tasks):
        return snapshot.state
    return snapshot.state | {change.field: change.before for change in snapshot.changes if change.before}


def _by_sender(
    sent: Sent, finding: Finding, part: str, is_at_fault: Callable[[list[Ref]], bool] = lambda items: True
) -> Finding:
    middleware = sent.changer(part, is_at_fault)
    if sent.call.original:
        return replace(finding, message=f"{finding.message} You had changed this request or its model.")
    said = f"changed the {part} on their way to the model" if middleware else "built the request that way"
    return sent.blamed(replace(finding, message=f"{finding.message} {sent.sender(middleware)} {said}."), middleware)


def _labels(message: Message) -> set[str]:
    """Returns the names by which a provider's error may speak of a message or of a part of it."""
    blocks = [block for block in message["content"] if isinstance(block, dict)] if message.get("content") else []
    labels = {message.get("tool_call_id"), *(call.get("id") for call in calls_of(message))}
    labels |= {str(label) for block in blocks for label in (block.get("type"), block.get("id"), *block)}
    return {label for label in labels if label} | set(message.get("additional_kwargs") or ())


def _named_by_the_error(sent: Sent, request: RequestData, error: Raised, writers: MessageWriters) -> Finding | None:
    """Ties an error to the message, the tool or the parameter that it names."""
    names = {quoted or bare for quoted, bare in _NAME_IN_AN_ERROR.findall(error.message)} - _IN_ANY_ERROR
    tools, index = list(map(tool_name, request.tools)), _MESSAGE_INDEX.search(error.message)
    position = position_on_the_wire(request.messages, provider_of(sent.call), int(index[1])) if index else None
    if position is None:
        position = next((at for at, message in enumerate(request.messages) if names & _labels(message)), None)
    numbered = [tools[int(at)] for at in _TOOL_INDEX.findall(error.message) if int(at) < len(tools)]
    refused = f"The request from {sent.node} was refused with {_quoted(error)} That is about"
    finding = Finding("request-refused", "error", sent.snapshot.index, None, sent.task.node, "", "")
    if position is not None and not numbered:
        message, ref = request.messages[position], sent.items[position]
        parts = sorted(names & _labels(message))
        shown = cut(dumps(message["content"] or calls_of(message)), 80)
        finding.message = (
            f"{refused} {f'{join_names(parts)} in ' if parts else ''}the {message['type']} message {shown}."
        )
        finding.fix = sent.fix("Change that message, where it is written, to a form that this provider takes.", "")
        return sent.moved_to_writer(finding, ref, writers) or _by_sender(
            sent, finding, "messages", lambda items: ref in items
        )
    if tool := next(iter([*numbered, *sorted(names & set(tools))]), None):
        finding.message, finding.subject = f"{refused} the tool {tool}.", tool
        finding.fix = sent.fix(f"Change the name or the schema of {tool} to a form that this provider takes.", "")
        return finding
    if parameters := sorted(name for name in request.parameters if re.search(rf"\b{re.escape(name)}\b", error.message)):
        values = join_names(f"{name}={cut(dumps(request.parameters[name]), 40)}" for name in parameters)
        finding.message = f"{refused} {values}."
        finding.fix = sent.fix(f"Change or remove {join_names(parameters)}, where the model is made or bound.", "")
        return sent.blamed(finding, sent.changer("parameters"))
    return None


# Failures that nothing explains


def _unexplained_refusal(sent: Sent, error: Raised) -> Finding:
    message = (
        f"The request from {sent.node} failed with {_quoted(error)} statereel cannot tell which part of the request "
        f"caused that. {_changes_since_it_worked(sent)}"
    )
    command = f"# statereel request RUN --at {sent.snapshot.index}"
    fix = make_fix("Open the request, and send it again without the parts that you suspect.", command)
    return Finding("unexplained-failure", "warning", sent.snapshot.index, None, sent.task.node, message, fix)


def _changes_since_it_worked(sent: Sent) -> str:
    run, call = sent.run, sent.call
    earlier = model_calls_in(run, range(sent.snapshot.index, -1, -1))
    worked = next((found for found in earlier if found.call.reply and found.node == sent.task.node), None)
    if worked is None:
        return "No earlier call of that node worked, so there is none to compare it with."
    old, facts = worked.call, MessageFacts(run.table)
    origins, gone = facts.pair_requests(sent.items, run.table.items(old.messages))
    marks = [(facts.mark(ref, origin), ref) for ref, origin in zip(sent.items, origins, strict=True)]
    counts = Counter((mark, facts.message(ref)["type"]) for mark, ref in [*marks, *(("left out", ref) for ref in gone)])
    changes = [
        f"{count} {kind} {'message was' if count == 1 else 'messages were'} {mark}"
        for (mark, kind), count in counts.items()
        if mark
    ]
    settings = {
        "model": old.model != call.model,
        "tools": old.tools != call.tools,
        "parameters": old.params != call.params,
    }
    changes += [f"the {name} changed" for name, has_changed in settings.items() if has_changed]
    return f"Since the call that worked at snapshot {worked.at}, {join_names(changes or ['nothing changed'])}."


def unexplained_failure(run: Run, found: list[Finding]) -> Finding | None:
    """Returns a note if the run ends in an exception that none of the findings is about."""
    ending = run.unfinished_steps[-1] if run.unfinished_steps else None
    error = ending.error if ending and ending.last == len(run.snapshots) - 1 and not ending.miss else None
    if ending is None or error is None or not error.traceback:  # without one, it was stopped
        return None
    at, task = next(
        ((step.at, task) for step in ending.steps[::-1] for task in step.tasks if task.error), (ending.last, None)
    )
    node = task.node if task else error.node
    if any(
        item.severity == "error" or item.at >= at or (node and item.node == node) or item.code == "endless-loop"
        for item in found
    ):
        return None
    snapshot = run.snapshots[at]
    message = (
        f"{node_path(snapshot, node) if node else 'The run'} failed with {_quoted(Raised(error.type, error.message))} "
    )
    message += _what_is_known(snapshot, task)
    fix = make_fix(
        error.advice or "Read the traceback, fix the code, and continue from the last snapshot.", ""
    ).rstrip()
    return Finding("unexplained-failure", "note", at, None, node, message, fix)


def _what_is_known(snapshot: Snapshot, task: Task | None) -> str:
    call = next((call for call in (task.calls[-1:] if task else ()) if call.error), None)
    if call and call.error and not is_refusal(call.error):
        return "That is about reaching the model, and not about what it was sent."
    changed = [change.field for change in snapshot.changes][:_MOST_LISTED]
    return "No check explains that." + (f" The step before it wrote {join_names(changed)}." if changed else "")
