"""Decides which of a program's graph calls are traced, and records each one to the send queue."""

import asyncio
import os
import signal
import sys
import threading
import time
from contextvars import ContextVar
from dataclasses import dataclass, field, is_dataclass
from datetime import datetime
from functools import cache, partial, wraps
from itertools import count
from typing import Any
from uuid import UUID

from langgraph.errors import GraphBubbleUp
from langgraph.pregel import Pregel
from langgraph.types import Command
from pydantic import BaseModel

from statereel.codec.encoder import Encoder
from statereel.codec.json_view import members
from statereel.compat.loop import Loop
from statereel.compat.patches.compiled_graphs import graph_of, intercept_other_calls, patch_compiling
from statereel.compat.patches.install import install
from statereel.compat.selfcheck import versions
from statereel.errors import TooDeep
from statereel.loading.describe import cached_description
from statereel.loading.importing import clock_now
from statereel.model.graph import TargetInfo, holds_placeholder
from statereel.model.records import (
    Failure,
    Invocation,
    InvocationKind,
    Outcome,
    Snapshot,
    UnfinishedStep,
    prepare_json,
    stopped,
    to_data,
)
from statereel.model.run import Position, checkpoint_of
from statereel.model.values import Node, Ref, Values
from statereel.recording.failures import failure_of, own_fault
from statereel.recording.recorder import Recorder
from statereel.recording.steps import NamespaceRecorder
from statereel.tracing.events import Began, Ended, Event, Restored
from statereel.tracing.graph_origin import Calling, calling_now, note_compiled, origin_of
from statereel.tracing.send_queue import FALLEN_BEHIND, current_queue, is_on_event_loop, own_fault_notice

_call_numbers = count(1)
_block_numbers = count(1)


class TracedCall(Recorder):
    """Records one graph call of the program. It numbers snapshots from 0, and the collector places them in a run."""

    def __init__(self, loop: Loop, graph: Pregel, home: str | None, block: int | None) -> None:
        super().__init__(Values(), Position([]), count=0)
        self._id, self._run_id, self._queue = next(_call_numbers), loop.run_id, current_queue()
        self._is_async = loop.is_async
        configurable = loop.configurable()
        thread = configurable.get("thread_id")
        began = Began(
            graph="",
            invocation=self._invocation(loop, graph, configurable),
            home=home,
            block=block,
            thread=None if thread is None else str(thread),
            test=os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0],
            has_checkpointer=loop.has_checkpointer,
            restored=_restored(loop) if loop.is_restored else None,
        )
        served_as = configurable.get("graph_id")
        has_store = loop.store is not None
        self._queue.start()
        self._queue.post_later(
            partial(self._with_graph, began, self._new_nodes(), graph, calling_now(), served_as, has_store)
        )

    def _invocation(self, loop: Loop, graph: Pregel, configurable: dict[str, Any]) -> Invocation:
        kind: InvocationKind = "turn"
        given = loop.input
        if isinstance(given, Command):
            given = given.resume
            kind = "continue" if given is None else "resume"
        elif given is None:
            kind = "continue"
        context, call_config, put = _as_given(loop.context, graph.context_schema), loop.call_config(), self.encoder.put
        return Invocation(
            kind=kind,
            first=0,
            info="",
            input=None if given is None else put(given, "input"),
            context=None if context is None else put(context, "context"),
            config=put(configurable, "config") if configurable else None,
            call_config=put(call_config, "call config") if call_config else None,
            pause_before=[node for node in loop.pauses_before if node not in graph.interrupt_before_nodes],
            watched=True,
            keeps_calls=True,
            clock=clock_now(None),
            is_from_nothing=not loop.has_checkpointer,
        )

    def _with_graph(
        self, began: Began, nodes: dict[Ref, Node], graph: Pregel, calling: Calling, served_as: Any, has_store: bool
    ) -> Event:
        """Adds the graph's description and target. That reads source files, so it runs on the send queue's thread."""
        origin, invocation = origin_of(graph, calling, served_as), began.invocation
        try:
            invocation.info, described_in = cached_description(graph, is_async=self._is_async, has_store=has_store)
        except TooDeep:  # the run is still stored, to say why it is empty
            table = Values()
            invocation.info, described_in = table.add_json(to_data(TargetInfo())), table.unsaved
        began.graph, invocation.target, invocation.module = origin.name, origin.target, origin.module
        invocation.versions = versions()
        return Event(self._id, began, nodes | described_in)

    def _new_nodes(self) -> dict[Ref, Node]:
        """Returns the values that were encoded since the last event."""
        table = self.encoder.table
        nodes, table.unsaved = table.unsaved, {}
        return nodes

    # As it runs

    def observe(self, loop: Loop) -> NamespaceRecorder | None:
        with self.lock:
            namespace = super().observe(loop)
            if (
                namespace
                and loop.is_restored
                and (namespace.last is None or checkpoint_of(namespace.last).id != namespace.checkpoint_id)
            ):
                namespace.add_as_found()
            return namespace

    def keep(self, snapshot: Snapshot) -> None:
        if not self._queue.has_room():
            self._end_incomplete(Failure("Incomplete", FALLEN_BEHIND, advice="The program itself continued."))
        if not self.is_over:
            self._queue.post(Event(self._id, snapshot, self._new_nodes()))
            self._wait_if_allowed()

    def _wait_if_allowed(self) -> None:
        """Waits until the snapshots so far are sent, unless that would block an event loop.

        A script that is killed in its next node then loses nothing, and a fast one cannot run ahead of the collector.
        """
        if not self._is_async and not is_on_event_loop():
            self._queue.wait_until_sent()

    # Its end

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id == self._run_id:
            self.guarded(self._end_with, outputs)
        else:
            super().on_chain_end(outputs, run_id=run_id, **kwargs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id != self._run_id:
            super().on_chain_error(error, run_id=run_id, **kwargs)
        elif not self.is_over:
            self.is_over = True
            self._queue.post_later(partial(self._ended_by, error))  # a traceback reads source files
            self._wait_if_allowed()

    def _end_with(self, output: Any) -> None:
        with self.lock:
            outcome = self.returned(output) if "" in self.position.latest else Outcome("done")
            ended = self._ended(outcome, None if outcome.status == "done" else self.unfinished_step(None, failed=False))
            self._queue.post(ended)
            self.is_over = True
        self._wait_if_allowed()

    def _ended_by(self, error: BaseException) -> Event:
        try:
            with self.lock:
                if isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
                    failure = failure_of(error)
                    return self._ended(Outcome("failed", error=failure), self.unfinished_step(failure, failed=True))
                return self._left(error)
        except Exception as fault:
            self._queue.say(own_fault_notice(fault))
            return self._ended(Outcome("stopped", error=own_fault(fault)), None)

    def _left(self, error: BaseException) -> Event:
        """Returns the last event of a call that the program abandoned.

        That is not always a stop: a program may quit reading a stream once it has seen the final state or an interrupt.
        """
        unfinished, root = self.unfinished_step(None, failed=False), self.position.latest.get("")
        if root and not root.next:
            return self._ended(Outcome("done"), None)
        if unfinished.interrupts:
            return self._ended(Outcome("paused"), unfinished)
        unfinished.error = stopped(_why_left(error))
        return self._ended(Outcome("stopped", error=unfinished.error), unfinished)

    def _ended(self, outcome: Outcome, unfinished: UnfinishedStep | None) -> Event:
        outcome.interrupts = unfinished.interrupts if unfinished else []
        self.namespaces.clear()  # they point back here, and hold the program's state
        return Event(self._id, Ended(outcome, unfinished), self._new_nodes())

    def failed(self, error: Exception) -> None:
        if not self.is_over:
            self.is_over = True
            if isinstance(error, TooDeep):
                self.is_too_deep = True
                _make_room_on_the_stack()
                self._queue.say(f"{error} The program continues, and its recording is incomplete.")
            else:
                self._queue.say(own_fault_notice(error))
            self._queue.post_later(lambda: Event(self._id, Ended(Outcome("stopped", error=own_fault(error))), {}))

    def _end_incomplete(self, failure: Failure) -> None:
        if not self.is_over:
            self.is_over = True
            self._queue.post(Event(self._id, Ended(Outcome("stopped", error=failure)), {}))


@cache
def _make_room_on_the_stack() -> None:
    """Lets a program nest as deep as it could alone. The patches add one frame to LangGraph's six for each level."""
    sys.setrecursionlimit(min(sys.getrecursionlimit() * 5 // 4, 2**31 - 1))


def _why_left(error: BaseException) -> str:
    if isinstance(error, asyncio.CancelledError):
        return "The program cancelled this call."
    if isinstance(error, GeneratorExit):
        return "The program stopped reading this call's stream."
    return f"The program left this call with {type(error).__name__}."


def _restored(loop: Loop) -> Restored:
    checkpoint = loop.state.checkpoint
    return Restored(
        id=checkpoint["id"],
        step=loop.step,
        parent=loop.parent_checkpoint_id,
        source=loop.source,
        age=time.time() - datetime.fromisoformat(checkpoint["ts"]).timestamp(),
        is_time_travel=loop.is_time_travel,
    )


def _is_plumbing(name: Any, value: Any) -> bool:
    """Returns whether this is a live object that a server passed to one call under a `__` name.

    It cannot be serialized, so recording it would make the run impossible to continue.
    """
    if not isinstance(name, str) or not name.startswith("__"):
        return False
    table = Values()
    return holds_placeholder(table.view(Encoder(table).put(value, name)))


def _as_given(context: Any, schema: Any) -> Any:
    """Turns a context back into a dict, which fits a form and needs no class.

    LangGraph has made it a schema instance.
    """
    if type(context) is dict:
        return {name: part for name, part in context.items() if not _is_plumbing(name, part)}
    if type(context) is not schema:
        return context
    if isinstance(context, BaseModel):
        has_aliases = any(info.validation_alias for info in schema.model_fields.values())
        return context if has_aliases else members(context)
    if is_dataclass(context):
        return {name: part for name, part in (members(context) or {}).items() if schema.__dataclass_fields__[name].init}
    return context


# Which calls are traced: all of them, or those within a `with record()`


@dataclass(eq=False)
class Block:
    """One `with record()` block, or the whole program under `statereel record`."""

    home: str | None
    id: int | None = field(default_factory=lambda: next(_block_numbers))
    is_open: bool = True
    earlier_threads: set[threading.Thread] | None = None
    """If set, every thread not in it counts as inside the block, since a new thread does not inherit the context."""
    outer: "Block | None" = None


_inside: ContextVar[Block | None] = ContextVar("statereel_block", default=None)
_with_threads: list[Block] = []
_everything: Block | None = None


@cache
def _install() -> None:
    install()
    patch_compiling(note_compiled)
    prepare_json(Began, Snapshot, Ended)  # slow the first time, which should not be on an event loop
    intercept_other_calls(_trace)
    _send_before_a_raised_signal()


def _send_before_a_raised_signal() -> None:
    """Patches `signal.raise_signal` to empty the send queue first.

    After a graceful shutdown, uvicorn raises its signal again, which ends the process without running `atexit`
    handlers.
    """
    original = signal.raise_signal

    @wraps(original)
    def raise_signal(number: int, /) -> None:
        if signal.getsignal(number) is signal.SIG_DFL:
            current_queue().wait_until_sent()
        original(number)

    signal.raise_signal = raise_signal


def record_everything() -> None:
    """Traces every graph call that this process makes from now on."""
    global _everything
    _install()
    _everything = Block(home=os.environ.get("STATEREEL_HOME"), id=None)


def enter(home: str) -> Block:
    """Opens a block whose graph calls are traced into the data folder `home`."""
    _install()
    block = Block(home, outer=_open(_inside.get()))
    if _is_all_that_runs():
        block.earlier_threads = set(threading.enumerate())
        _with_threads.append(block)
    _inside.set(block)
    return block


def _is_all_that_runs() -> bool:
    """Returns True in a script or a notebook's cell. In a service, a new thread may belong to another request."""
    is_notebook = "ipykernel.kernelapp" in sys.modules
    return threading.current_thread() is threading.main_thread() and (is_notebook or not is_on_event_loop())


def leave(block: Block) -> None:
    """Closes a block, so that later calls are no longer traced for it."""
    block.is_open = False
    if block in _with_threads:
        _with_threads.remove(block)


def _open(block: Block | None) -> Block | None:
    """Returns this block, or the nearest one around it, that is still open."""
    while block and not block.is_open:
        block = block.outer
    return block


def _current() -> Block | None:
    thread = threading.current_thread()
    started_within = (block for block in _with_threads[::-1] if thread not in (block.earlier_threads or ()))
    return _open(_inside.get()) or next(started_within, _everything)


def _trace(loop: Loop) -> TracedCall | None:
    try:
        block, graph = _current(), graph_of(loop)
        if block is None or graph is None or not current_queue().has_room():
            return None
        return TracedCall(loop, graph, home=block.home, block=block.id)
    except Exception as error:
        current_queue().say(own_fault_notice(error))
        return None
