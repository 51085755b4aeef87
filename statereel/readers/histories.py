"""A thread's history, as Agent Server or `get_state_history` lists it."""

from typing import Any

from langgraph.types import Interrupt

from statereel.adapter.names import ERROR, INTERRUPT
from statereel.model.run import Run
from statereel.readers.messages import lowered, with_messages
from statereel.readers.saved import Saved, SavedTask
from statereel.readers.threads import thread_runs


def is_state(item: Any) -> bool:
    data = lowered(item)
    return isinstance(data.get("values"), dict) and bool(
        data.keys() & {"checkpoint", "checkpoint_id", "config", "next"}
    )


def _place(state: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Where a state says it is: the server's `checkpoint`, or the library's `config`."""
    found = next((lowered(state[key]) for key in keys if state.get(key)), {})
    return lowered(found.get("configurable")) or found


def read_history(states: list[dict[str, Any]], name: str, notes: list[str]) -> list[Run]:
    threads: dict[str | None, list[Saved]] = {}
    for i, state in enumerate(states):
        place, metadata = _place(state, "checkpoint", "config"), lowered(state.get("metadata"))
        id = place.get("checkpoint_id") or state.get("checkpoint_id")
        parent = _place(state, "parent_checkpoint", "parent_config").get("checkpoint_id") or state.get(
            "parent_checkpoint_id"
        )
        step = metadata.get("step")
        saved = Saved(
            str(id or f"{len(states) - i:09d}"), str(parent) if parent else None if id else f"{len(states) - i - 1:09d}"
        )
        saved.step, saved.source = (
            step if isinstance(step, int) else len(states) - i,
            str(metadata.get("source", "loop")).lower(),
        )
        saved.values = {
            "messages" if key.lower() == "messages" else key: with_messages(value)
            for key, value in state["values"].items()
        }
        saved.next = [str(node) for node in _list(state.get("next"))]
        saved.tasks = [_task(lowered(task), i) for i, task in enumerate(_list(state.get("tasks")))]
        thread = place.get("thread_id")
        threads.setdefault(str(thread) if thread else None, []).append(saved)
    ordered = {thread: sorted(found, key=lambda saved: (saved.step, saved.id)) for thread, found in threads.items()}
    return [run for thread, found in ordered.items() for run in thread_runs(name, thread, found, notes)]


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _task(task: dict[str, Any], position: int) -> SavedTask:
    result = task.get("result")
    writes = (
        [("messages" if key.lower() == "messages" else key, with_messages(value)) for key, value in result.items()]
        if isinstance(result, dict)
        else []
    )
    return SavedTask(
        str(task.get("id") or position + 1),
        str(task["name"]) if task.get("name") else None,
        writes=writes + halting_writes(task),
    )


def halting_writes(task: dict[str, Any]) -> list[tuple[str, Any]]:
    """A task's interrupts and its error, as a checkpointer holds them."""
    writes: list[tuple[str, Any]] = []
    if asked := [lowered(item) for item in _list(task.get("interrupts"))]:
        writes.append((INTERRUPT, [Interrupt(item.get("value"), id=str(item.get("id", ""))) for item in asked]))
    if task.get("error"):
        writes.append((ERROR, task["error"]))
    return writes
