"""An Agent Server's states as checkpoints. They are JSON, and hold none of LangGraph's bookkeeping."""

from typing import Any

from statereel.adapter.names import END, PULL, ROOT, START
from statereel.readers.histories import halting_writes
from statereel.readers.messages import read_message
from statereel.readers.saved import Saved, SavedCall, SavedTask

_SEVERAL_WRITES = "$writes"


class StateReader:
    def __init__(self) -> None:
        self.has_unnamed_step = False
        # Each state repeats the messages of the last. The very same object is not encoded again.
        self._messages: dict[Any, tuple[dict[str, Any], Any]] = {}

    def read(self, states: list[Any], calls: dict[str, SavedCall]) -> list[Saved]:
        """The history of one namespace."""
        starts = [task for state in states if state["metadata"].get("source") == "input" for task in state["tasks"]]
        is_entrypoint = any(task["name"] != START for task in starts)
        found = [self._saved(state, calls, is_entrypoint) for state in states]
        idle = {saved.id for saved in found if not saved.tasks}
        self.has_unnamed_step |= any(saved.source == "loop" and saved.parent in idle for saved in found)
        return found

    def _saved(self, state: Any, calls: dict[str, SavedCall], is_entrypoint: bool) -> Saved:
        metadata, place = state["metadata"], state["checkpoint"]
        saved = Saved(
            id=place["checkpoint_id"],
            parent=(state.get("parent_checkpoint") or {}).get("checkpoint_id"),
            ns=place.get("checkpoint_ns") or "",
            step=int(metadata.get("step", 0)),
            source=str(metadata.get("source", "loop")),
            parents=dict(metadata.get("parents") or {}),
            next=list(state["next"]),
            call=calls.get(metadata.get("run_id")),
            partial=True,
        )
        if is_entrypoint and saved.call and not saved.ns:
            saved.input = saved.call.input
        values = self._by_channel(state["values"], is_entrypoint)
        saved.keys = {name: key for name, key in (("output", END), ("root", ROOT)) if key in values}
        names = {key: name for name, key in saved.keys.items()}
        saved.values = {names.get(key, key): value for key, value in values.items()}
        saved.tasks = [self._task(task, is_entrypoint) for task in state["tasks"]]
        # The order in which LangGraph applies their writes.
        saved.tasks.sort(key=lambda task: (task.send is not None, task.send or 0, task.node or ""))
        return saved

    def _by_channel(self, values: Any, is_entrypoint: bool) -> dict[str, Any]:
        if values is None:
            return {}
        if is_entrypoint:
            return {END: self._value(values)}
        if isinstance(values, dict):
            return {key: self._value(value) for key, value in values.items()}
        return {ROOT: self._value(values)}

    def _task(self, task: Any, is_entrypoint: bool) -> SavedTask:
        made = SavedTask(id=task["id"], node=task["name"])
        kind, position, *_ = task.get("path") or (PULL, None)
        if kind != PULL and isinstance(position, int):
            made.send = position
        for key, value in self._by_channel(task.get("result"), is_entrypoint).items():
            is_several = isinstance(value, dict) and list(value) == [_SEVERAL_WRITES]
            made.writes += [(key, write) for write in (value[_SEVERAL_WRITES] if is_several else [value])]
        made.writes += halting_writes(task)
        return made

    def _value(self, data: Any) -> Any:
        """With its messages built again. A dict that only looks like one, with a role and content, stays a dict."""
        if isinstance(data, list):
            return [self._value(item) for item in data]
        if not isinstance(data, dict):
            return data
        if data.keys() >= {"type", "content", "additional_kwargs", "response_metadata"}:
            return self._message(data)
        return {key: self._value(value) for key, value in data.items()}

    def _message(self, data: dict[str, Any]) -> Any:
        id = str(data.get("id"))
        if id not in self._messages or self._messages[id][0] != data:
            messages = read_message(data)
            self._messages[id] = data, messages[0] if len(messages) == 1 else data
        return self._messages[id][1]
