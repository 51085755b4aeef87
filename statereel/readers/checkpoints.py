"""What a stored checkpoint says, in the layouts of every LangGraph release since 0.1."""

from typing import Any

from langgraph.types import Send

from statereel.adapter.names import (
    ANY_TRIGGER,
    BOOKKEEPING,
    END,
    JOIN,
    PREVIOUS,
    PULL,
    RETURN,
    ROOT,
    SENDS,
    START,
    TRIGGER,
)
from statereel.model.opened import is_deferred
from statereel.readers.saved import Saved, SavedTask

_RENAMED = {ROOT: "root", END: "output", PREVIOUS: "previous"}


def field_name(channel: str) -> str | None:
    return _RENAMED.get(channel, None if channel.startswith(BOOKKEEPING) else channel)


def _is_due(channel: str, value: Any) -> bool:
    """Whether a trigger's node runs in the next step."""
    if is_deferred(value):
        value, others_have_finished = value
        if not others_have_finished:
            return False
    if channel.startswith(JOIN):
        awaited = channel.split(":")[1]
        return sorted(awaited.split("+")) == sorted("+".join(value).split("+"))
    return True


def read_checkpoint(
    ns: str, id: str, parent: str | None, checkpoint: dict[str, Any], metadata: dict[str, Any]
) -> Saved:
    channels, seen = dict(checkpoint["channel_values"]), dict(checkpoint.get("versions_seen") or {})
    saved = Saved(id, parent or None, ns, int(metadata.get("step", 0)), str(metadata.get("source", "loop")))
    saved.parents = {str(key): str(value) for key, value in (metadata.get("parents") or {}).items()}
    saved.seen = {
        node: versions for node, versions in seen.items() if versions and (node == START or not node.startswith("__"))
    }
    is_old = int(checkpoint.get("v", 1)) < 3  # each node had a channel of its own name
    fields = {key: name for key in {**checkpoint["channel_versions"], **channels} if (name := field_name(key))}
    fields = {key: name for key, name in fields.items() if not (is_old and key in seen)}
    saved.values = {name: channels[key] for key, name in fields.items() if key in channels}
    saved.keys, saved.input = {name: key for key, name in fields.items() if key != name}, channels.get(START)
    saved.unstored = [name for key, name in fields.items() if key not in channels]
    sends = [send for send in channels.get(SENDS) or checkpoint.get("pending_sends") or [] if isinstance(send, Send)]
    saved.control, saved.next = {SENDS: sends} if sends else {}, [send.node for send in sends]
    due = []
    for key, value in channels.items():
        node = key.rpartition(":")[2]
        if key.startswith(JOIN) and isinstance(value, set | list):
            saved.control[key] = value
        elif key.startswith(ANY_TRIGGER):
            saved.control[TRIGGER + node] = value
        else:
            continue
        if _is_due(key, value):
            due.append(node)
    saved.next += sorted(set(due))
    written = metadata.get("writes")
    if saved.source != "input" and isinstance(written, dict):
        updates = [
            (node, item) for node, made in written.items() for item in (made if isinstance(made, list) else [made])
        ]
        saved.made_by = [
            SavedTask(node=node, writes=list(item.items()) if isinstance(item, dict) else []) for node, item in updates
        ]
    return saved


def add_write(saved: Saved, task_id: str, path: str, channel: str, value: Any) -> None:
    """`path` is "~__pregel_pull, model", or "~__pregel_push, 0000000002, …" for a Send; old files have none."""
    if not saved.tasks or saved.tasks[-1].id != task_id:
        task, (kind, _, rest) = SavedTask(task_id), path.lstrip("~").partition(", ")
        index, sends = rest.partition(",")[0], saved.control.get(SENDS, [])
        if kind == PULL:
            task.node = rest
        elif index.isdigit() and int(index) < len(sends):
            task.node, task.send = sends[int(index)].node, int(index)
        task.called = rest.startswith("~")
        saved.tasks.append(task)
    saved.tasks[-1].writes.append((channel, value))
    saved.tasks[-1].called |= channel == RETURN
