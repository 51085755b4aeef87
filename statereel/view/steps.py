"""What one snapshot is called in the outline, and what it did to the history."""

from collections import Counter
from collections.abc import Iterable

from statereel.adapter.middleware import is_middleware_node
from statereel.model.excerpts import excerpt
from statereel.model.messages import Message, calls_of, text_of
from statereel.model.naming import edit_name
from statereel.model.records import Change, Snapshot
from statereel.model.run import Run
from statereel.model.values import Ref, Values

_PROMPT_WIDTH = 80


def step_label(snapshot: Snapshot) -> str:
    """Such as "model → task ×3" or "tools: search". Empty where the names of its nodes say it all."""
    if snapshot.edit:
        return f"you: {edit_name(snapshot)}" if snapshot.edit.origin == "person" else snapshot.edit.summary
    if snapshot.source == "input":
        return ""
    nodes = ", ".join(dict.fromkeys(snapshot.nodes))
    ran = [tool.name for task in snapshot.tasks for tool in task.tools if tool.within is None]
    if ran:
        return f"{nodes}: {_counted(ran)}"
    new = [message for change in snapshot.changes for message in _appended(snapshot.table, change)]
    if new and calls_of(new[-1]):
        return f"{nodes} → {_counted(str(call.get('name')) for call in calls_of(new[-1]))}"
    if new and all(message.get("type") == "tool" and message.get("name") for message in new):
        return f"{nodes}: {_counted(message['name'] for message in new)}"  # an opened thread has only the results
    return ""


def _counted(names: Iterable[str]) -> str:
    return ", ".join(name if count == 1 else f"{name} ×{count}" for name, count in Counter(names).items())


def _appended(table: Values, change: Change) -> list[Message]:
    if not (change.after and table.is_messages(change.after)):
        return []
    if change.before and table.kind(change.before) == "list":
        items = table.appended(change.before, change.after) or []
    else:
        items = table.items(change.after)
    return [table.parsed(item) for item in items if table.kind(item) == "message"]


def prompt_of(run: Run, snapshot: Snapshot) -> str:
    """What an input asked: its last message, else the graph's prompt field, else the first field that it set."""
    table, graph = snapshot.table, run.graph_at(snapshot)
    given = {change.field: change.writes[-1].value if change.writes else change.after for change in snapshot.changes}
    texts = [_last_said(table, ref) for ref in given.values() if ref]
    # Some reducers make messages of tuples and dicts only as they merge them.
    texts += [_last_said(table, change.after) for change in snapshot.changes if change.after]
    if graph and (ref := given.get(graph.prompt_field or "")) and table.kind(ref) == "json":
        texts.append(text_of(table.parsed(ref)))
    texts += [f"{name}={excerpt(table, ref, _PROMPT_WIDTH)}" for name, ref in list(given.items())[:1]]
    text = " ".join(next(filter(None, texts), "")[: _PROMPT_WIDTH * 10].split())
    return text if len(text) <= _PROMPT_WIDTH else text[: _PROMPT_WIDTH - 1] + "…"


def _last_said(table: Values, ref: Ref) -> str:
    last = table.items(ref)[-1] if table.kind(ref) == "list" and table.length(ref) else ref
    return text_of(table.parsed(last).get("content")) if table.kind(last) == "message" else ""


def is_quiet(snapshot: Snapshot) -> bool:
    """A step of middleware that changed nothing, called nothing and asked nothing."""
    if snapshot.source != "step" or not snapshot.nodes or not all(map(is_middleware_node, snapshot.nodes)):
        return False
    if any(change.before != change.after for change in snapshot.changes):
        return False
    for task in snapshot.tasks:
        has_stored = any(access.op in ("put", "delete") for access in task.store)
        if has_stored or task.all_calls or task.effects or task.goto or task.handoff or task.ran_before:
            return False
    return True


def history_size(snapshot: Snapshot) -> int:
    """The length of `messages`, or else of the first field that holds messages."""
    for ref in (snapshot.state.get("messages"), *snapshot.state.values()):
        if ref and snapshot.table.is_messages(ref):
            return snapshot.table.length(ref)
    return 0
