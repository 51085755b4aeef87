"""Gives a tool call again all that it did: its questions, its writes and puts, and its result or error."""

from functools import partial
from typing import Any

from langgraph.config import get_store
from langgraph.store.base import BaseStore
from langgraph.types import interrupt

from statereel.adapter.tool_use import ToolUse
from statereel.adapter.watcher import Given
from statereel.engine.loading.schemas import returned_classes
from statereel.engine.loading.syntax import function_of
from statereel.engine.recording.calls import OpenCall
from statereel.engine.recording.position import checkpoint_of
from statereel.engine.replaying.finder import Finder
from statereel.engine.replaying.reads import ToolReads, has_same_answers, offered_fields
from statereel.engine.replaying.recorded import Recorded
from statereel.engine.replaying.reviving import as_result, error_from, id_changes, put_of, revived, with_ids
from statereel.model.calls import ToolRun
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

    def answer(self, opened: OpenCall, call: ToolRun, use: ToolUse) -> Given | None:
        """None where the tool is to run."""
        finder = self._finder
        with finder.working_on(opened):
            candidates = self._library.asking_or_entering()
            same = [item for item in candidates if self._library.asks_the_same(self._table, call, item)]
            if self._must_enter(opened, same):
                return None
        if not finder.is_chosen_live(call.name):
            self._ask_as_it_did(call, use, same)
        with finder.working_on(opened):
            reads = ToolReads(use, call, self._recorder.encoder, finder.run.invocations[-1], self._library.steady)
            found = finder.find(opened, reads)
            if found is None:
                return None
            error = found.tool.error
            if error and error.type == "ValidationError" and use.is_refused_by_its_schema():
                call.answered = "live"
                return None  # the real error comes of the real schema
            if found.table.classes is not None:  # from a file, which may build only what the code names
                found.table.classes |= returned_classes(function_of(use.tool) or use.tool._run)
            result = self._result(found, call)
        use.send([(channel, revived(found.table, ref)) for channel, ref in found.tool.sent])
        if found.puts and self._store:
            use.within(lambda: get_store().batch([put_of(found.table, access) for access in found.puts]))
        if error:
            raise error_from(error)
        return Given(result)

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
            return self._finder.address(opened).send is not None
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
            if item.tool.question and has_same_answers(self._library.steady, item, self._table, call):
                return item
        return None

    def _result(self, found: Recorded, call: ToolRun) -> Any:
        """A handoff tool hands on the history, whose ids are others now."""
        earlier, table = found.tool, self._table
        changes = id_changes(found.table, offered_fields(found.table, earlier), table, offered_fields(table, call))
        if earlier.call_id and call.call_id and earlier.call_id != call.call_id:
            changes[earlier.call_id] = call.call_id
        return as_result(with_ids(revived(found.table, earlier.result), changes), call.name, call.call_id)
