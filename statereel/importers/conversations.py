"""Puts a conversation together from a file's messages and chunks, and builds its run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, RemoveMessage
from langchain_core.messages.utils import message_chunk_to_message

from statereel.codec.encoder import Encoder
from statereel.compat.names import START
from statereel.importers.checkpoint_runs import UNKNOWN, opened_run
from statereel.importers.message_formats import chunk_fields, read_message
from statereel.model.changes import change_of
from statereel.model.continuation import MESSAGE_FILE_CHECKPOINT
from statereel.model.records import Checkpoint, Control, Outcome, Snapshot, Write
from statereel.model.run import Run
from statereel.model.values import Ref


@dataclass
class Step:
    """What one snapshot adds: a message, other fields, or both."""

    message: BaseMessage | None
    node: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str | None:
        return self.message.type if self.message else None

    @property
    def id(self) -> str | None:
        return self.message.id if self.message else None

    @cached_property
    def signature(self) -> str:
        """What two copies of a message share, even if one has lost its ids and its arguments' types in print."""
        if self.message is None:
            return repr((self.node, self.fields))
        calls = getattr(self.message, "tool_calls", [])
        asked = [(call["name"], sorted((key, str(value)) for key, value in call["args"].items())) for call in calls]
        return repr((self.kind, str(self.message.content).strip(), asked))


@dataclass
class Conversation:
    place: str
    """Its line or JSON path."""
    steps: list[Step]
    thread: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    """The rest of the state that held it."""

    @property
    def is_opening(self) -> bool:
        """Whether it starts as a conversation does, and not in the middle of one."""
        return self.steps[0].kind in ("human", "system")


def steps_of(item: Any, node: str | None = None) -> list[Step]:
    """Returns a step for each message in an item. A chunk stays one until `joined`."""
    messages = read_message(item)
    if messages and isinstance(messages[0], AIMessage) and (fields := chunk_fields(item)):
        messages = [_as_chunk(messages[0], fields)]
    return [Step(message, node) for message in messages]


def _as_chunk(message: AIMessage, fields: dict[str, Any]) -> AIMessageChunk:
    pieces = fields.get("tool_call_chunks")
    parts: dict[str, Any] = {key: getattr(message, key) for key in ("content", "id", "name", "usage_metadata")}
    calls = {"tool_call_chunks": pieces} if pieces else {"tool_calls": message.tool_calls}
    try:
        return AIMessageChunk(**parts, **calls)
    except (ValueError, TypeError, AttributeError):
        return AIMessageChunk(**parts)


def joined(steps: Iterable[Step]) -> list[Step]:
    """Joins chunks into messages by id, since parallel nodes stream at once. A chunk with no id joins the last one."""
    whole: list[Step] = []
    chunks: dict[int, list[Any]] = {}
    positions: dict[str | None, int] = {}
    for step in steps:
        if not isinstance(step.message, AIMessageChunk):
            positions.pop(None, None)
            at = positions.pop(step.id, None)
            if at is None:
                whole.append(step)
            else:  # with several stream modes, the whole message follows its chunks
                whole[at] = step
                del chunks[at]
            continue
        at = positions[None] = positions.setdefault(step.id, len(whole))
        if at == len(whole):
            whole.append(step)
        chunks.setdefault(at, []).append(step.message)
    for at, (first, *rest) in chunks.items():
        whole[at] = Step(message_chunk_to_message(first + rest if rest else first), whole[at].node, whole[at].fields)
    return whole


def without_repeats(steps: list[Step]) -> list[Step]:
    """Leaves out the messages that a stream or a printout shows again.

    A message with an id is a repeat if it is unchanged. One without an id is a repeat if the whole conversation so far
    starts over with it, or if it directly follows itself. So a second "yes" later on is kept.
    """
    kept: list[Step] = []
    by_id: dict[str, Step] = {}
    at = unanswered = 0
    while at < len(steps):
        step = steps[at]
        if step.id is None and step.message and kept:
            again = len(kept) <= len(steps) - at and all(_is_same(old, steps[at + n]) for n, old in enumerate(kept))
            if again or (_is_same(kept[-1], step) and not (step.kind == "tool" and unanswered > 0)):
                at += len(kept) if again else 1
                continue
        at += 1
        earlier = by_id.get(step.id or "")
        if earlier and earlier.signature == step.signature:
            earlier.node = earlier.node or step.node
            kept += [Step(None, step.node, step.fields)] if step.fields else []
            continue
        if step.id:
            by_id[step.id] = step
        if step.message:
            unanswered = unanswered - 1 if step.kind == "tool" else len(getattr(step.message, "tool_calls", []))
        kept.append(step)
    return kept


def _is_same(one: Step, other: Step) -> bool:
    # Between two prints of a call, the program's own output may have run into the last argument.
    has_call_ids = any(call["id"] for call in getattr(one.message, "tool_calls", []))
    return (has_call_ids or one.signature == other.signature) and _identity(one) == _identity(other)


def _identity(step: Step) -> list[Any]:
    calls = [(call["id"], call["name"]) for call in getattr(step.message, "tool_calls", [])]
    return [getattr(step.message, "name", None), getattr(step.message, "tool_call_id", None) or None, *calls]


def conversation_run(name: str, conversation: Conversation) -> Run:
    """Builds a run with one snapshot for each step."""
    run = opened_run(name, conversation.thread)
    encoder, table = Encoder(run.table), run.table
    written_later = {key for step in conversation.steps for key in step.fields}
    state = {key: encoder.put(value) for key, value in conversation.fields.items() if key not in written_later}
    control = Control({}, table.add_json({START: 1}), "={}")
    taken, positions, refs = {step.id for step in conversation.steps}, dict[str, int](), list[Ref]()
    for index, step in enumerate(conversation.steps):
        node = step.node or {"ai": "model", "tool": "tools"}.get(step.kind or "")
        writes = {key: encoder.put(value) for key, value in step.fields.items()}
        before, state = state, state | writes
        if message := step.message:
            if message.id is None:  # an edit refers to a message by its id
                message.id = next(id for n in range(index, 10**9) if (id := f"message-{n}") not in taken)
                taken.add(message.id)
            written = encoder.put(message)
            if isinstance(message, RemoveMessage) and message.id in positions:
                refs = [ref for ref in refs if table.parsed(ref)["id"] != message.id]
                positions = {table.parsed(ref)["id"]: i for i, ref in enumerate(refs)}
            else:
                at = positions.setdefault(message.id, len(refs))
                refs = [*refs[:at], written, *refs[at + 1 :]]
            after = table.add_list(refs, before.get("messages"), "messages")
            state = {"messages": after} | state | {"messages": after}
            writes["messages"] = table.add_list([written], None, "messages")
        snapshot = Snapshot(index, "step" if node else "input", state, index, nodes=[node] if node else [])
        snapshot.changes = [
            change_of(table, key, before.get(key), state[key], UNKNOWN, [Write(node, ref)])
            for key, ref in writes.items()
        ]
        snapshot.checkpoint = Checkpoint(MESSAGE_FILE_CHECKPOINT, control, finished=True, foreign=True)
        run.snapshots.append(snapshot.bind(table))
    run.outcome = Outcome("done")
    return run
