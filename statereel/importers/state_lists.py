"""Builds runs from lists of states: a thread's history of snapshots, or just the values of each step."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from operator import methodcaller
from typing import Any

from statereel.importers.checkpoint_runs import UNKNOWN, thread_runs
from statereel.importers.checkpoints import SavedCheckpoint, SavedTask, interrupt_and_error_writes
from statereel.importers.message_formats import as_chat, list_or_empty, lowered, pair_results, with_messages
from statereel.model.run import Run

_CLOCKS = ("step", "created_at", "timestamp", "ts")


@dataclass
class StateList:
    """States in the order of the file. Either all are snapshots, or all are plain values."""

    place: str
    states: list[dict[str, Any]]


def state_runs(name: str, found: StateList, notes: list[str]) -> list[Run]:
    """Returns the runs in a list of states. `notes` says which order was assumed, unless step numbers give it."""
    states = found.states
    if all(map(is_snapshot, states)):
        return _snapshot_runs([lowered(state) for state in states], name, notes)
    states = states[::-1] if _is_newest_first(states, False, notes) else states
    checkpoints = [
        SavedCheckpoint(f"{at:09d}", f"{at - 1:09d}" if at else None, step=at, values=_fields(state))
        for at, state in enumerate(states)
    ]
    return thread_runs(name, None, checkpoints, notes)


def are_states(items: list[dict[str, Any]]) -> bool:
    """Returns whether objects without messages look like one state over time, and not like the rows of a table.

    A step changes some fields and carries the others over, and a state has no id that is new in each step.
    """
    pairs = list(pairwise(items))
    if not pairs or not any(items) or not all(have_same_fields(*pair) for pair in pairs):
        return False
    ids = [key for key in items[0] if key.lower() == "id" or key.lower().endswith("_id")]
    if any(all(old.get(key) != new.get(key) for old, new in pairs) for key in ids):
        return False
    carried = sum(
        min(len(old), len(new)) < 2 or any(old[key] == new[key] for key in old.keys() & new) for old, new in pairs
    )
    return carried * 2 >= len(pairs)


def have_same_fields(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Returns whether two states could be of one graph. A field is missing until it is first written."""
    return one.keys() <= other.keys() or other.keys() <= one.keys()


def _is_newest_first(states: list[dict[str, Any]], default: bool, notes: list[str]) -> bool:
    """Works out the order of states from the strongest evidence that they hold, and says so in `notes`."""
    if len(states) < 2:
        return default
    measures: dict[str, Callable[[dict[str, Any]], Any]] = {
        **{f'their "{key}"': methodcaller("get", key) for key in _CLOCKS},
        "how their lists grow": lambda state: sum(len(list_or_empty(value)) for value in state.values()),
        "how fields are added": len,
        "how empty fields are filled": lambda state: sum(map(bool, state.values())),
    }
    newest_first, reason = default, "since nothing in them shows their order"
    for evidence, measure in measures.items():
        marks = [measure(state) for state in states]
        can_compare = any(all(isinstance(mark, kind) for mark in marks) for kind in (int | float, str))
        if can_compare and (trend := sum((new > old) - (new < old) for old, new in pairwise(marks))):
            newest_first, reason = trend < 0, f"judging by {evidence}"
            break
    notes.append(f"The states were taken to be {'newest' if newest_first else 'oldest'} first, {reason}.")
    return newest_first


def _fields(values: dict[str, Any]) -> dict[str, Any]:
    fields = {}
    for key, value in values.items():
        if key.lower() == "messages":
            key, listed = "messages", value if isinstance(value, list) else [value]
            read = with_messages(chat := as_chat(listed))
            if read is not chat:
                pair_results(read)
                value = read
        fields[key] = with_messages(value)
    return fields


# A thread's history


def is_snapshot(item: Any) -> bool:
    """Returns whether an item is one state of a thread's history, from an Agent Server or `get_state_history`."""
    data = lowered(item)
    return isinstance(data.get("values"), dict) and bool(
        data.keys() & {"checkpoint", "checkpoint_id", "config", "next"}
    )


def _checkpoint_ids(state: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Returns the ids of a state's checkpoint, from the server's `checkpoint` or the library's `config`."""
    found = next((lowered(state[key]) for key in keys if state.get(key)), {})
    return lowered(found.get("configurable")) or found


def thread_of(state: dict[str, Any]) -> Any:
    return _checkpoint_ids(state, "checkpoint", "config").get("thread_id")


def _snapshot_runs(states: list[dict[str, Any]], name: str, notes: list[str]) -> list[Run]:
    """Returns the runs of the threads in a list of snapshots."""
    if not all(isinstance(lowered(state.get("metadata")).get("step"), int) for state in states):
        timed = [{"created_at": state.get("created_at")} | state["values"] for state in states]
        states = states if _is_newest_first(timed, True, notes) else states[::-1]
    elif lowered(states[0]["metadata"])["step"] < lowered(states[-1]["metadata"])["step"]:
        states = states[::-1]
    threads: dict[str | None, list[SavedCheckpoint]] = {}
    for i, state in enumerate(states):
        place, metadata = _checkpoint_ids(state, "checkpoint", "config"), lowered(state.get("metadata"))
        id = place.get("checkpoint_id") or state.get("checkpoint_id")
        parent = _checkpoint_ids(state, "parent_checkpoint", "parent_config").get("checkpoint_id") or state.get(
            "parent_checkpoint_id"
        )
        step = metadata.get("step")
        saved = SavedCheckpoint(
            str(id or f"{len(states) - i:09d}"), str(parent) if parent else None if id else f"{len(states) - i - 1:09d}"
        )
        saved.step, saved.source = (
            step if isinstance(step, int) else len(states) - i,
            str(metadata.get("source", "loop")).lower(),
        )
        saved.values = _fields(state["values"])
        saved.next = [str(node) for node in list_or_empty(state.get("next"))]
        saved.tasks = [_history_task(lowered(task), i) for i, task in enumerate(list_or_empty(state.get("tasks")))]
        thread = place.get("thread_id")
        threads.setdefault(str(thread) if thread else None, []).append(saved)
    return [run for thread, found in threads.items() for run in thread_runs(name, thread, _linked(found), notes)]


def _linked(checkpoints: list[SavedCheckpoint]) -> list[SavedCheckpoint]:
    """Returns each checkpoint once, oldest first. One whose parent was not saved follows the one before it."""
    by_id = {saved.id: saved for saved in checkpoints}
    ordered = sorted(by_id.values(), key=lambda saved: (saved.step, saved.id))
    for before, saved in pairwise(ordered):
        if saved.parent and saved.parent not in by_id and before.step < saved.step:
            # The tasks of `before` led to a checkpoint that is missing, so they do not explain this one.
            saved.parent, saved.made_by = before.id, [SavedTask(node=UNKNOWN)]
    return ordered


def _history_task(task: dict[str, Any], position: int) -> SavedTask:
    result, error = task.get("result"), task.get("error")
    writes = list(_fields(result).items()) if isinstance(result, dict) else []
    return SavedTask(
        str(task.get("id") or position + 1),
        str(task["name"]) if task.get("name") else None,
        writes=writes + interrupt_and_error_writes(task | {"error": lowered(error).get("repr", error)}),
    )
