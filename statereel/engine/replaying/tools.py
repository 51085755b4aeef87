"""Gives a tool call again all that it did: its questions, its writes and puts, and its result or error."""

import uuid
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.config import get_store
from langgraph.store.base import BaseStore
from langgraph.types import interrupt

from statereel.adapter.tool_use import ToolUse
from statereel.adapter.watcher import Given
from statereel.codec.serial import Lost
from statereel.engine.loading.schemas import returned_classes
from statereel.engine.loading.syntax import function_of
from statereel.engine.recording.calls import OpenCall
from statereel.engine.recording.commands import commands_in, updates_in
from statereel.engine.recording.position import checkpoint_of
from statereel.engine.replaying.finder import Finder
from statereel.engine.replaying.reads import ToolReads, has_same_answers, offered_fields
from statereel.engine.replaying.recorded import Recorded
from statereel.engine.replaying.reviving import (
    as_result,
    id_changes,
    not_kept,
    put_of,
    recorded_error,
    revived,
    revived_exactly,
    with_ids,
)
from statereel.model.calls import Miss, ToolRun
from statereel.model.records import Snapshot, calls_in


class ToolReplayer:
    def __init__(self, finder: Finder, store: BaseStore | None) -> None:
        """`store` gets a replayed tool's puts."""
        self._finder, self._store = finder, store
        self._library, self._table, self._recorder = finder.library, finder.run.table, finder.recorder
        self._stood_within: dict[str, Snapshot] = {}
        """By task id: the snapshot, of a graph that this task had called, that the run goes on from."""
        position = self._recorder.position
        for namespace, snapshot in position.latest.items():
            if namespace and position.is_current(checkpoint_of(snapshot).parents):
                self._stood_within |= {task_id: snapshot for _, task_id in calls_in(namespace)}

    def answer(self, opened: OpenCall, call: ToolRun, use: ToolUse, is_replayed: bool) -> Given | None:
        """None where the tool is to run."""
        finder = self._finder
        if not is_replayed and not finder.continues_a_miss:
            return None
        with finder.working_on(opened):
            candidates = self._library.asking_or_entering() if is_replayed else []
            same = [item for item in candidates if self._library.matcher.excused(self._table, call, item) is not None]
            must_enter = is_replayed and self._must_enter(opened, same)
        if not must_enter and not finder.is_chosen_live(call.name):
            self._ask_as_it_did(call, use, same)
        with finder.working_on(opened):
            reads = ToolReads(use, call, self._recorder.encoder, finder.run.invocations[-1], finder.alike)
            found = self._instead_of_entering(opened, same) if must_enter else finder.find(opened, is_replayed, reads)
            if found is None:
                return None
            if found.tool.error and found.tool.error.type == "ValidationError" and use.is_refused_by_its_schema():
                call.answered, opened.was_given = "live", False
                return None  # the real error comes of the real schema
            if found.table.classes is not None:  # from a file, which may build only what the code names
                found.table.classes |= returned_classes(function_of(use.tool) or use.tool._run)
            try:
                result = self._result(found, call)
                sent = [(channel, revived_exactly(found.table, ref)) for channel, ref in found.tool.sent]
                _change_as_it_did(use.state(), found)
            except Lost as lost:
                raise finder.lost(opened, not_kept("result", lost)) from None
            error = recorded_error(found, partial(finder.lost, opened))
        use.send(sent)
        if found.puts and self._store:
            use.within(lambda: get_store().batch([put_of(found.table, access) for access in found.puts]))
        if error:
            raise error
        return Given(result)

    def _instead_of_entering(self, opened: OpenCall, same: list[Recorded]) -> Recorded | None:
        """None where the tool's own code may run: a person has said so, or this goes on with a real call of it."""
        finder = self._finder
        if decided := finder.take_decided(opened):
            return finder.as_decided(opened, decided)
        if not finder.goes_back and any(item in self._library.tried and item.tool.entered for item in same):
            return None
        ended = next((finder.taken_over(item) for item in same if item.is_answer), None)
        raise finder.stop(opened, Miss(finder.place(opened).node, replace(opened.call), "enters", nearest=ended))

    def _must_enter(self, opened: OpenCall, same: list[Recorded]) -> bool:
        """To go on inside a tool's subagent, or to come to a question that it asks, the tool itself has to run."""
        entering = [item for item in same if item.tool.entered]
        if any(item.was_interrupted and not item.tool.has_ended for item in entering):
            return True
        snapshot = self._stood_within.get(opened.task.record.id)
        if snapshot is None:
            return False
        invocation = self._finder.run.invocations[snapshot.invocation]
        if invocation.kind == "open" or not invocation.keeps_calls:
            # Such a recording does not say which tool it was. A Send has only one.
            return self._finder.place(opened).send is not None
        return any((snapshot.task or "").startswith(entered) for item in entering for entered in item.tool.entered)

    def _ask_as_it_did(self, call: ToolRun, use: ToolUse, same: list[Recorded]) -> None:
        """Raises the tool's recorded interrupts, as far as they have no answers yet."""
        while asked := self._next_question(call, same):
            call.answered = "recorded"
            answer = use.within(partial(interrupt, revived(asked.table, asked.tool.question)))
            with self._recorder.lock:
                call.answers.append(self._recorder.encoder.put(answer, "answer"))

    def _next_question(self, call: ToolRun, same: list[Recorded]) -> Recorded | None:
        for item in same:
            if item.tool.question and has_same_answers(self._finder.alike, item, call):
                return item
        return None

    def _result(self, found: Recorded, call: ToolRun) -> Any:
        """A handoff tool hands on the history, whose ids are others now."""
        earlier, table = found.tool, self._table
        changes = id_changes(found.table, offered_fields(found.table, earlier), table, offered_fields(table, call))
        if earlier.call_id and call.call_id and earlier.call_id != call.call_id:
            changes[earlier.call_id] = call.call_id
        result = with_ids(revived_exactly(found.table, earlier.result, earlier.tuples), changes)
        return as_result(result, call.name, call.call_id, self._ids_to_drop(found, call, result))

    def _ids_to_drop(self, found: Recorded, call: ToolRun, result: Any) -> set[str]:
        """Those that LangGraph gave the result's messages, and will give again; and one that the history has."""
        readings = found.task.readings if found.task else {}
        given = [id for source, ids in readings.items() if source.startswith("uuid of") for id in ids]
        dropped = {str(uuid.UUID(str(id))) for id in given}
        written = [*updates_in(commands_in(result)).values(), result]
        for item in (item for part in written for item in (part if isinstance(part, list) else [part])):
            is_own = isinstance(item, ToolMessage) and item.tool_call_id == call.call_id
            if is_own and not self._finder.claim_id(item.id):
                dropped.add(item.id)
        return dropped


def _change_as_it_did(state: dict[str, Any], found: Recorded) -> None:
    for name, ref in (found.tool.assigned | found.tool.mutated).items():
        value, old = revived_exactly(found.table, ref), state.get(name)
        if name in found.tool.mutated and type(old) is type(value) is list:
            old[:] = value
        elif name in found.tool.mutated and type(old) is type(value) is dict:
            old.clear()
            old.update(value)
        else:
            state[name] = value
