"""Records what a node does that its writes do not show.

That is its attempts, its raw return value, changes to its input in place, its use of the store, and what it prints and
logs.
"""

import logging
import os
import re
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from functools import partial, wraps
from time import perf_counter
from types import FrameType
from typing import Any
from uuid import UUID

from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.store.base import GetOp, Op, PutOp, SearchOp
from pydantic import BaseModel

from statereel.base.limits import PRINTED_CHARS, PRINTED_ENTRIES
from statereel.codec.api_keys import keys_in, keys_in_addresses, without_keys
from statereel.codec.encoder import Encoder
from statereel.codec.json_view import members
from statereel.compat.interceptor import Interceptor, Missed
from statereel.compat.loop import is_node_run, is_within_called_task, namespace_around, task_id_in
from statereel.compat.patches.prints_and_logs import Stream, listen, stop_listening
from statereel.model.calls import Printed
from statereel.model.records import Attempt, StoreAccess, Task
from statereel.model.values import Ref
from statereel.recording.clock_readings import ReadingLog
from statereel.recording.failures import without_key

LEFT_OUT = (
    f"The rest is left out: statereel keeps {PRINTED_CHARS:,} characters "
    f"and {PRINTED_ENTRIES:,} entries of what a node prints and logs."
)
_NEAREST_FRAMES = 8
_MOST_CLIENTS = 50
_LONGEST_KEY = 500


# Printed and logged output


@dataclass
class _Writes:
    stream: Stream
    pieces: list[str] = field(default_factory=list)


class Transcript:
    """Collects what one attempt of a task prints and logs, from its creation until `close`.

    A write takes no lock, and nothing is encoded before the end.
    """

    def __init__(self, interceptor: Interceptor, task_id: str) -> None:
        self.interceptor, self.task_id = interceptor, task_id
        self._entries: list[_Writes | logging.LogRecord] = []
        self._written = 0
        self._is_cut = False
        self._clients: dict[int, Any] = {}
        listen(self)

    def wrote(self, stream: Stream, text: str, caller: FrameType) -> None:
        if not text or self._is_cut:
            return
        last = self._entries[-1] if self._entries else None
        if not isinstance(last, _Writes) or last.stream != stream:
            last = _Writes(stream)
            self._add(last)
        last.pieces.append(text[: PRINTED_CHARS + 1])
        self._written += len(text)
        if self._written > PRINTED_CHARS:
            self._is_cut = True
        self._note_clients(caller)

    def logged(self, record: logging.LogRecord, caller: FrameType) -> None:
        """Keeps the record to be read in `close`, after its handlers' filters may have taken secrets out of it."""
        if not self._is_cut:
            self._add(record)
            self._note_clients(caller)

    def _add(self, entry: _Writes | logging.LogRecord) -> None:
        if len(self._entries) < PRINTED_ENTRIES:
            self._entries.append(entry)
        else:
            self._is_cut = True

    def _note_clients(self, caller: FrameType) -> None:
        """Remembers the objects in the nearest frames. If a client prints its own API key, it is one of them."""
        frame: FrameType | None = caller
        for _ in range(_NEAREST_FRAMES):
            if frame is None or len(self._clients) >= _MOST_CLIENTS:
                return
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package == "langgraph":
                return  # it called the node, and its objects reach the whole graph
            if frame.f_code.co_varnames[:1] == ("self",) and package not in ("logging", "langchain_core"):
                client = frame.f_locals.get("self")
                self._clients[id(client)] = client
            frame = frame.f_back

    def close(self, encoder: Encoder, secret: str | None) -> list[Printed]:
        """Stops listening, and returns the output, cut to the size limit and with API keys removed."""
        stop_listening(self)
        if not self._entries:
            return []
        keys = {secret or "", *keys_in(os.environ), *keys_in(list(self._clients.values()))}
        printed, room = [], PRINTED_CHARS
        for entry in list(self._entries):
            whole = "".join(entry.pieces) if isinstance(entry, _Writes) else _text_of(entry)
            text = _start_of(whole, room)
            ref = encoder.put(without_keys(text, keys | keys_in_addresses(text)))
            if isinstance(entry, _Writes):
                printed.append(Printed(entry.stream, ref))
            else:
                printed.append(Printed("log", ref, level=str(entry.levelname), logger=str(entry.name)))
            room -= len(whole)
            if room < 0:
                break
        if self._is_cut or room < 0:
            printed.append(Printed("log", encoder.put(LEFT_OUT), level="WARNING", logger="statereel"))
        return printed


def _start_of(text: str, room: int) -> str:
    """Cuts the text to fit, between words, since half an API key would not be recognized and removed."""
    if len(text) <= room:
        return text
    safe = max(room - _LONGEST_KEY, 0)
    return text[:safe] + re.sub(r"\S+\Z", "", text[safe:room])


def _text_of(record: logging.LogRecord) -> str:
    """Returns a log record's text. Text that a handler formatted is reused: formatting runs code and reads files."""
    try:
        message = str(record.message if hasattr(record, "message") else record.getMessage())
    except Exception:  # the arguments do not fit, which logging reports itself
        message = record.msg if isinstance(record.msg, str) else f"<{type(record.msg).__name__}>"
    trace = record.exc_text
    if not trace and isinstance(record.exc_info, tuple) and record.exc_info[1]:
        trace = "".join(traceback.format_exception_only(record.exc_info[1])).rstrip()
    return "\n".join(filter(None, [message, trace, record.stack_info]))


# Tasks and their attempts


@dataclass
class OpenTask:
    """A task that is still being recorded."""

    record: Task
    inputs: dict[str, Ref] | None = None
    returned: Any = None
    unsettled: list[Callable[[], None]] = field(default_factory=list)
    """Functions that complete its record. They are called once its writes are known."""
    reading_log: ReadingLog | None = None
    running: int = 0
    """How many of its attempts are under way."""
    has_missed: bool = False
    has_handed_off: bool = False
    """Whether it sent a `Command` to the parent. Its routers then run under the node's tags, but are not an attempt."""


@dataclass
class _Attempt:
    task: OpenTask
    started: float
    input: Any
    namespace: str
    transcript: Transcript


def plain_branch(branch: tuple[int, ...]) -> list[int]:
    """Drops a branch's trailing zeros, so that sync and async graphs agree.

    A single item goes through a thread pool in a sync graph, which gives it position 0, and is called directly in an
    async one.
    """
    kept = list(branch)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def callback(method: Callable[..., None]) -> Callable[..., None]:
    """Makes an error in a callback count as the recorder's.

    LangChain would only log it, and the run would look whole.
    """

    @wraps(method)
    def guarded(self: "NodeRecorder", *args: Any, **kwargs: Any) -> None:
        self.guarded(partial(method, self, *args, **kwargs))

    return guarded


class NodeRecorder(Interceptor):
    """The first layer of `Recorder`: it follows each task's attempts through LangChain's callbacks."""

    def __init__(self, encoder: Encoder, secret: str | None) -> None:
        self.encoder, self.secret = encoder, secret
        self.lock = threading.RLock()  # parallel subgraphs and callbacks arrive on several threads
        self._tasks: dict[str, OpenTask] = {}
        self._attempts: dict[UUID, _Attempt] = {}

    def open_task(self, id: str) -> OpenTask:
        """Returns the task with this id, and starts its record if it is new."""
        with self.lock:
            if id not in self._tasks:
                self._tasks[id] = OpenTask(Task("", id))
            return self._tasks[id]

    @property
    def is_in_a_node(self) -> bool:
        return bool(self._attempts)

    def is_running(self, task_id: str) -> bool:
        task = self._tasks.get(task_id)
        return task is not None and task.running > 0

    def task_of(self, metadata: Any) -> OpenTask:
        """Returns the task that the metadata names.

        If it names none, as on a bare thread, the one that started last.
        """
        attempts = list(self._attempts.values())
        return attempts[-1].task if attempts and not task_id_in(metadata) else self.open_task(task_id_in(metadata))

    def forget_task(self, id: str) -> None:
        self._tasks.pop(id, None)

    def note_unrecorded_graph(self) -> None:
        for attempt in list(self._attempts.values()):
            attempt.task.record.missed_a_graph = True

    # Nodes

    @callback
    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        metadata = kwargs.get("metadata") or {}
        is_node = is_node_run(kwargs.get("tags"), metadata)
        if not is_node and not self._begins_called_task(metadata):
            return
        namespace = namespace_around(metadata)
        with self.lock, self.encoder.moment(same=is_node):
            task = self.open_task(task_id_in(metadata))
            if task.has_handed_off:
                return
            if not task.record.attempts:
                task.inputs = self._fields(inputs, namespace)
                if task.inputs is None:
                    task.record.input = self.encoder.put(inputs, "input", namespace)
            task.record.attempts.append(Attempt())
            task.running += 1
            self._attempts[run_id] = _Attempt(
                task,
                started=perf_counter(),
                input=inputs,
                namespace=namespace,
                transcript=Transcript(self, task_id_in(metadata)),
            )

    def _begins_called_task(self, metadata: dict[str, Any]) -> bool:
        """Returns whether this chain run starts a `@task`, which has no tag: it is the outermost run with its id."""
        if not is_within_called_task(metadata):
            return False
        return all(attempt.task.record.id != task_id_in(metadata) for attempt in list(self._attempts.values()))

    @callback
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, outputs, None)

    @callback
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, None, error)

    def _end(self, run_id: UUID, returned: Any, error: BaseException | None) -> None:
        attempt = self._attempts.pop(run_id, None)
        if attempt is None:
            return
        task = attempt.task
        task.running -= 1
        task.record.attempts[-1].ms = round((perf_counter() - attempt.started) * 1000, 1)
        if error is not None and not isinstance(error, GraphBubbleUp | Missed):
            task.record.attempts[-1].error = without_key(f"{type(error).__name__}: {error}", self.secret, error)
        task.has_handed_off = isinstance(error, ParentCommand)
        task.returned = error.args[0] if isinstance(error, ParentCommand) else returned
        with self.lock, self.encoder.moment():
            task.record.printed += attempt.transcript.close(self.encoder, self.secret)
            now = self._fields(attempt.input, attempt.namespace) or {}
        was = task.inputs or {}
        task.record.mutated = {name: now.get(name) for name in {**was, **now} if was.get(name) != now.get(name)}

    def _fields(self, given: Any, namespace: str) -> dict[str, Ref] | None:
        if type(given) is not dict and not isinstance(given, BaseModel) and not is_dataclass(given):
            return None
        parts = members(given)
        return (
            None if parts is None else {name: self.encoder.put(part, name, namespace) for name, part in parts.items()}
        )

    # The store

    def note_store_use(self, task_id: str, op: Op, result: Any, tool: int | None) -> None:
        """Records one store operation of a task. `tool` is the position of the tool call that made it, if any."""
        access, value = _access(op, result)
        access.tool = tool
        with self.lock:
            access.value = None if value is None else self.encoder.put(value, "store")
            self.open_task(task_id).record.store.append(access)


def _access(op: Op, result: Any) -> tuple[StoreAccess, Any]:
    if isinstance(op, PutOp):
        access = StoreAccess(
            op="delete" if op.value is None else "put",
            namespace="/".join(op.namespace),
            key=op.key,
            labels=list(op.namespace),
            index=op.index,
            order=time.time_ns(),
        )
        return access, op.value
    if isinstance(op, GetOp):
        access = StoreAccess("get", "/".join(op.namespace), op.key, labels=list(op.namespace), order=time.time_ns())
        return access, result.value if result else None
    if isinstance(op, SearchOp):
        prefix = op.namespace_prefix
        found = [{"key": item.key, "value": item.value} for item in result]
        for shown, item in zip(found, result, strict=True):
            if tuple(item.namespace) != tuple(prefix):
                shown["namespace"] = list(item.namespace)
        return StoreAccess("search", "/".join(prefix), op.query or "", labels=list(prefix), order=time.time_ns()), found
    return StoreAccess("list", ""), ["/".join(namespace) for namespace in result]
