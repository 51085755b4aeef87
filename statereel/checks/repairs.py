"""Finds the edits that would repair a broken chat history."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from statereel.checks.rules.duplicates import copies_in
from statereel.checks.rules.tool_results import faults_at
from statereel.model.messages import Fault, Message, calls_of, fingerprint, messages_in, text_of
from statereel.model.records import Snapshot
from statereel.model.requests import Edit
from statereel.model.run import Run

PLACEHOLDER = "No result was recorded for this call."


@dataclass
class Repair:
    """An edit that would repair a history, with its button's label. It is previewed like any other edit."""

    label: str
    edit: Edit


def repairs_for(run: Run, snapshot: Snapshot, name: str) -> list[Repair]:
    """Returns the repairs to offer for the message field `name` at this snapshot."""
    ref = snapshot.state.get(name)
    messages = messages_in(snapshot.table, ref)
    if not ref or not messages or len(messages) != snapshot.table.length(ref):
        return []
    plans = [plan for fault in faults_at(run, snapshot, name) for plan in _plans(messages, fault)]
    everything = range(len(messages))
    if stuck := {i for i in everything if messages[i]["type"] == "remove"}:
        named = {messages[i]["id"] for i in stuck}
        plans.append(("Apply the stored removals", [i for i in everything if messages[i]["id"] not in named]))
    if repeats := copies_in(snapshot.table, snapshot.table.items(ref)) or _repeats(messages):
        plans.append(("Drop the repeats", [i for i in everything if i not in repeats]))
    prompts = [i for i in everything if messages[i]["type"] == "system"]
    again = [i for i in prompts[1:] if fingerprint(messages[i]) == fingerprint(messages[prompts[0]])]
    if not repeats.issuperset(again):
        plans.append(("Drop the repeated system messages", [i for i in everything if i not in again]))
    return [Repair(label, Edit("rewrite", name, value=items)) for label, items in plans]


def _plans(messages: list[Message], fault: Fault) -> Iterator[tuple[str, list[Any]]]:
    """Yields each way to repair one fault: a label, and the new history.

    An item of the new history is the position of an existing message, or a dict for a new or changed one.
    """
    id, at, everything = fault.call_id, fault.position, list(range(len(messages)))
    others = [i for i in everything if i != at]
    if fault.kind == "orphan":
        yield f"Drop the orphan result for {id}", others
        return
    if fault.kind == "twice":
        yield f"Drop the repeated result for {id}", others
        return
    callers = [i for i in everything[: at + 1] if any(str(call.get("id")) == id for call in calls_of(messages[i]))]
    caller = callers[-1] if callers else at  # the call may be only in a provider's own form
    end = next((i for i in everything[caller + 1 :] if messages[i]["type"] != "tool"), len(messages))
    if fault.kind == "unanswered":
        result = {"type": "tool", "content": PLACEHOLDER, "tool_call_id": id, "name": fault.tool or None}
        yield f"Add a placeholder result for {id}", [*everything[:end], result, *everything[end:]]
    else:
        yield f"Move the result for {id} up to its call", [*others[:end], at, *others[end:]]
    left = [call for call in calls_of(messages[caller]) if str(call.get("id")) != id]
    valid = [call for call in messages[caller].get("tool_calls", []) if call in left]
    kept = (
        [{"position": caller, "tool_calls": valid, "drop_call": id}]
        if left or text_of(messages[caller]["content"])
        else []
    )
    rest = [i for i in everything[caller + 1 :] if i != at]
    yield (
        f"Remove the call {id}" + " with its result" * (fault.kind == "late"),
        [*everything[:caller], *kept, *rest],
    )


def _repeats(messages: list[Message]) -> set[int]:
    """Returns the positions of messages that repeat an earlier exchange with the model."""
    said = [fingerprint(message) for message in messages]
    first: dict[tuple[str, str], int] = {}
    repeats: set[int] = set()
    for i in range(len(said) - 1):
        earlier = first.setdefault((said[i], said[i + 1]), i)
        if earlier + 1 < i and "ai" in (messages[i]["type"], messages[i + 1]["type"]):
            repeats |= {i, i + 1}
    # A call and its result are either both dropped or both kept.
    for i in sorted(repeats):
        results = [
            j
            for j in range(i + 1, min(len(messages), i + 1 + len(calls_of(messages[i]))))
            if messages[j]["type"] == "tool"
        ]
        if not repeats.issuperset(results):
            repeats -= {i, *results}
    return {i for i in repeats if messages[i]["type"] != "tool" or i - 1 in repeats}
