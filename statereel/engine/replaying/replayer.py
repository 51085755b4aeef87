"""Decides who answers each call of one invocation: a recording, a person, the real thing, or nobody."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.config import get_store
from langgraph.store.base import BaseStore
from langgraph.types import interrupt

from statereel.adapter.loop import namespace_around
from statereel.adapter.names import NODE_KEY
from statereel.adapter.nodes import send_index
from statereel.adapter.watcher import Given, Missed
from statereel.engine.loading.schemas import returned_classes
from statereel.engine.loading.syntax import function_of
from statereel.engine.recording.calls import OpenCall
from statereel.engine.recording.position import checkpoint_of
from statereel.engine.recording.recorder import Recorder
from statereel.engine.replaying.library import Library
from statereel.engine.replaying.reads import ToolReads, fields_in
from statereel.engine.replaying.recorded import Address, Recorded
from statereel.engine.replaying.reviving import as_result, error_from, id_changes, put_of, revived, with_ids
from statereel.model.calls import Decided, Miss, ModelCall, ToolRun
from statereel.model.messages import messages_in
from statereel.model.records import calls_in, to_json
from statereel.model.requests import Options
from statereel.model.run import Run
from statereel.model.values import refs_in

_SETTLING_SECONDS = 120


class Replayer:
    def __init__(
        self,
        recorder: Recorder,
        run: Run,
        library: Library,
        options: Options,
        decided: list[Decided],
        *,
        store: BaseStore | None,
        accept: bool,
    ) -> None:
        """`store` gets a replayed tool's puts. With `accept`, a miss takes the nearest answer that is left."""
        self._recorder, self._run, self._library, self._options = recorder, run, library, options
        self._decided, self._store, self._accept = list(decided), store, accept
        self._table = run.table
        self._ids: set[str] | None = None
        position = recorder.position
        under_way = [
            ns for ns, item in position.latest.items() if ns and position.is_current(checkpoint_of(item).parents)
        ]
        self._within = {task_id: ns for ns in under_way for _, task_id in calls_in(ns)}
        """The tasks that the run stood inside of."""
        self.miss: Miss | None = None

    def miss_with_choices(self) -> Miss | None:
        return self.miss and replace(self.miss, decided=self._decided)

    def answer(self, opened: OpenCall | None) -> Given | None:
        if opened is None:  # the recorder is at fault, and the run is about to stop
            raise Missed(lambda: True)
        opened.is_answered = True
        call = opened.call
        if opened.task.has_missed:
            raise self._missed(opened)
        if isinstance(call, ToolRun) and not self._options.replays_tool(call.name):
            return None
        try:
            return self._answer_tool(opened, call) if isinstance(call, ToolRun) else self._answer_model(opened, call)
        except _Fault as fault:
            self._recorder.failed(fault.error)
            raise self._missed(opened) from None

    def _find(self, opened: OpenCall, reads: ToolReads | None = None) -> Recorded | None:
        """None where the call is to be made for real."""
        call, library, address = opened.call, self._library, self._address(opened)

        def fits(item: Recorded) -> bool:
            return reads is None or (self._has_same_answers(item, call) and not reads.changed(item, library.steady))

        found = library.take(self._table, call, address, fits)
        if found:
            return found
        request = library.request(self._table, call)
        if decided := next(
            (item for item in self._decided if library.request(self._table, item.call) == request), None
        ):
            return self._as_decided(decided, address)
        if opened.use and opened.use.is_refused_by_its_schema():
            return None
        if self._accept and (found := library.nearest(self._table, call, address[2], only_left=True)):
            library.use_up(found)
            return found
        self.miss = self.miss or self._miss(opened, address[2], reads)
        raise self._missed(opened)

    def _as_decided(self, decided: Decided, address: Address) -> Recorded | None:
        self._decided.remove(decided)
        if decided.how == "live":
            return None
        return Recorded(self._table, replace(decided.call, answered=decided.how), address, self._run.invocations[-1])

    def _address(self, opened: OpenCall) -> Address:
        node, id = str(opened.metadata.get(NODE_KEY, "")), opened.task.record.id
        for lane in list(self._recorder.lanes.values()):
            if task := lane.loop.find_task(id):
                return tuple(lane.address.path), tuple(lane.address.sends), task.name, send_index(task)
        return (), (), node, None

    # A miss

    def _miss(self, opened: OpenCall, node: str, reads: ToolReads | None) -> Miss:
        call, library = opened.call, self._library
        miss, nearest = Miss(node, replace(call)), library.nearest(self._table, call, node)
        if nearest:
            miss.nearest, miss.reason = nearest.call, "differs"
            if library.request(nearest.table, nearest.call) == library.request(self._table, call):
                miss.changed = reads.changed(nearest, library.steady) if reads else {}
                if (
                    isinstance(call, ToolRun)
                    and isinstance(nearest.call, ToolRun)
                    and not self._has_same_answers(nearest, call)
                ):
                    miss.changed["answer"] = (
                        next(iter(nearest.call.answers[-1:]), None),
                        next(iter(call.answers[-1:]), None),
                    )
                miss.reason = "reads" if miss.changed else "repeated"
            earlier = [then for then, _ in miss.changed.values() if then]
            self._table.take(nearest.table, [*refs_in(to_json(nearest.call).decode()), *earlier])
        return miss

    def _missed(self, opened: OpenCall) -> Missed:
        recorder, deadline = self._recorder, time.monotonic() + _SETTLING_SECONDS
        doomed: OpenCall | None = opened
        while doomed:
            doomed.task.has_missed = True
            recorder.under_way.discard(doomed)
            doomed = doomed.outer
        for _, task_id in calls_in(namespace_around(opened.metadata)):
            recorder.open_task(task_id).has_missed = True
        return Missed(lambda: not recorder.under_way or time.monotonic() > deadline)

    # Models

    def _answer_model(self, opened: OpenCall, call: ModelCall) -> Given | None:
        with self._recorder.lock, _own_faults():
            found = self._find(opened)
            if found is None:
                return None
            assert isinstance(found.call, ModelCall)
            call.answered = _mark(found)
            if found.call.error is None:
                return Given(self._with_free_ids(revived(found.table, found.call.reply)))
        raise error_from(found.call.error)

    def _with_free_ids(self, reply: AIMessage) -> AIMessage:
        """It keeps the recorded ones, unless it would then replace a message."""
        if self._ids is None:
            refs = [ref for snapshot in self._recorder.position.latest.values() for ref in snapshot.state.values()]
            self._ids = {message["id"] for ref in refs for message in messages_in(self._table, ref)}
        if reply.id and reply.id in self._ids:
            changes = {call["id"]: f"call_{uuid.uuid4().hex[:24]}" for call in reply.tool_calls if call["id"]}
            reply = with_ids(reply, changes | {reply.id: str(uuid.uuid4())})
        self._ids.add(reply.id or "")
        return reply

    # Tools

    def _answer_tool(self, opened: OpenCall, call: ToolRun) -> Given | None:
        use = opened.use
        assert use is not None
        with self._recorder.lock, _own_faults():
            same = self._same_request(call)
            if self._must_enter(opened, call, same):
                return None
        self._ask_as_it_did(opened, call, same)
        with self._recorder.lock, _own_faults():
            reads = ToolReads(use, call, self._recorder.encoder, self._run.invocations[-1])
            found = self._find(opened, reads)
            if found is None:
                return None
            earlier = found.call
            assert isinstance(earlier, ToolRun)
            if earlier.error and earlier.error.type == "ValidationError" and use.is_refused_by_its_schema():
                return None  # the real error comes of the real schema
            call.answered = _mark(found)
            if found.table.classes is not None:  # from a file, which may build only what the code names
                found.table.classes |= returned_classes(function_of(use.tool) or use.tool._run)
            result = self._result(found, earlier, call, reads)
        use.send([(channel, revived(found.table, ref)) for channel, ref in earlier.sent])
        if found.puts and self._store:
            use.within(lambda: get_store().batch([put_of(found.table, access) for access in found.puts]))
        if earlier.error:
            raise error_from(earlier.error)
        return Given(result)

    def _result(self, found: Recorded, earlier: ToolRun, call: ToolRun, reads: ToolReads) -> Any:
        """A handoff tool hands on the history, whose ids are others now."""
        offered = {name: ref for item in earlier.offered.items() for name, ref in fields_in(found.table, *item).items()}
        changes = id_changes(found.table, offered, self._table, reads.state())
        if earlier.call_id and call.call_id and earlier.call_id != call.call_id:
            changes[earlier.call_id] = call.call_id
        return as_result(with_ids(revived(found.table, earlier.result), changes), call.name, call.call_id)

    def _same_request(self, call: ToolRun) -> list[Recorded]:
        """Those that asked a question or called a graph."""
        library, request = self._library, self._library.request(self._table, call)
        return [item for item in library.unusual() if library.request(item.table, item.call) == request]

    def _must_enter(self, opened: OpenCall, call: ToolRun, same: list[Recorded]) -> bool:
        """To go on inside a tool's subagent, or to come to a question that it asks, the tool itself has to run."""
        entering = [item.call for item in same if isinstance(item.call, ToolRun) and item.call.entered]
        if any(not earlier.has_ended for earlier in entering):
            return True
        namespace = self._within.get(opened.task.record.id)
        if namespace is None:
            return False
        claimed = [item.call for item in self._library.unusual() if isinstance(item.call, ToolRun)]
        is_claimed = any(namespace.startswith(entered) for earlier in claimed for entered in earlier.entered)
        # An older recording does not say which tool it was. A Send has only one.
        return bool(entering) if is_claimed else self._address(opened)[3] is not None

    def _ask_as_it_did(self, opened: OpenCall, call: ToolRun, same: list[Recorded]) -> None:
        """Raises the tool's recorded interrupts, as far as they have no answers yet."""
        use, encoder = opened.use, self._recorder.encoder
        assert use is not None
        while not any(item.how == "live" and getattr(item.call, "name", None) == call.name for item in self._decided):
            asking = [
                item for item in same if getattr(item.call, "question", None) and self._has_same_answers(item, call)
            ]
            if not asking:
                return
            call.answered = "recorded"
            question = revived(asking[0].table, getattr(asking[0].call, "question", None))
            answer = use.within(lambda: interrupt(question))  # noqa: B023
            with self._recorder.lock:
                call.answers.append(encoder.put(answer, "answer"))

    def _has_same_answers(self, item: Recorded, call: Any) -> bool:
        steady, earlier = self._library.steady, getattr(item.call, "answers", [])
        then, now = (
            [steady.fingerprint(item.table, ref) for ref in earlier],
            [steady.fingerprint(self._table, ref) for ref in call.answers],
        )
        return then == now


def _mark(found: Recorded) -> Any:
    return "typed" if found.call.answered == "typed" else "recorded"


class _Fault(Exception):
    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def _own_faults() -> Iterator[None]:
    """Raised into the graph, a fault of ours would pass for the model's or the tool's, and start a fallback."""
    try:
        yield
    except Exception as error:
        raise _Fault(error) from None
