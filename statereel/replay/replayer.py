"""Answers each call of one invocation: from a recording, as the user chose, by making it for real, or with a miss."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage, message_chunk_to_message
from langgraph.config import get_store
from langgraph.store.base import BaseStore
from langgraph.types import interrupt

from statereel.base.limits import VALUE_BYTES
from statereel.codec.http_messages import WITHHELD, holds_withheld, response_from
from statereel.codec.serialization import NotRestorable
from statereel.compat.http import Request
from statereel.compat.interceptor import CallAnswer, Missed, Reply
from statereel.compat.nodes import commands_in, updates_in
from statereel.compat.tool_use import ToolUse
from statereel.loading.schemas import returned_classes
from statereel.loading.source_analysis import function_of
from statereel.model.calls import Decided, Effect, HttpCall, Miss, ModelCall, Readings, ToolRun, address_of
from statereel.model.records import Snapshot, UnfinishedStep, calls_in
from statereel.model.run import Run, TaskPlace, checkpoint_of
from statereel.model.values import Ref
from statereel.recording.call_recorder import OpenCall
from statereel.recording.clock_readings import ReadingSource
from statereel.recording.outside_calls import note_effect
from statereel.replay.answers import AnswerFinder, ToolReads, has_same_answers, offered_fields
from statereel.replay.deserialize import (
    as_result,
    exact_value,
    id_changes,
    new_call_id,
    not_kept,
    put_of,
    recorded_error,
    value_or_placeholder,
    with_ids,
)
from statereel.replay.recorded_calls import RecordedCall, place_of, tasks_in, unfinished_step_tasks, was_stopped

Key = tuple[TaskPlace, int | None]
"""A task's place, and its number if it is a `@task`."""


_WITHHELD = "Its response held a credential, which is never recorded."


def _readings_in(run: Run) -> dict[Key, list[Readings]]:
    found: dict[Key, list[Readings]] = defaultdict(list)
    for snapshot, tasks, is_applied in tasks_in(run):
        if is_applied and snapshot.readings:
            found[place_of(snapshot), None].append(snapshot.readings)
        for task in (task for task in tasks if task.readings):
            found[place_of(snapshot, task), task.number].append(task.readings)
    return found


class RecordedReadings:
    """Gives each task what the same task in the recording read from the clock, `uuid4` and `random`.

    The third run of a node that reads anything gets the readings of its third such run in the recording.
    """

    def __init__(
        self, sources: Callable[[], list[Run]], timeline: Callable[[], Run | None], first_replay: Run | None = None
    ) -> None:
        """`sources` gives the recordings, and `timeline` the run being recorded, whose own readings count as used.

        Neither is called until something is read. A second replay also gets the ids and random numbers of
        `first_replay`. If the recording lacks those, the code that reads them is new, and that must not look like
        noise.
        """
        self._first_replay = _readings_in(first_replay) if first_replay else {}
        self._sources, self._timeline = sources, timeline
        self._tried: dict[Key, Readings] = {}
        self._was_stopped = False

    def resume(self, run: Run, unfinished: UnfinishedStep | None) -> None:
        """Keeps an unfinished step's readings, so that its nodes make the same requests when they start again."""
        tasks = unfinished_step_tasks(run, unfinished, finished=False) if unfinished else ()
        self._tried = {(place_of(snapshot, task), task.number): task.readings for snapshot, task in tasks}
        self._was_stopped = unfinished is not None and was_stopped(unfinished)

    @cached_property
    def _recorded(self) -> list[dict[Key, list[Readings]]]:
        return list(map(_readings_in, self._sources()))

    @cached_property
    def _used(self) -> Counter[Key]:
        timeline = self._timeline()
        return Counter({key: len(items) for key, items in _readings_in(timeline).items()} if timeline else {})

    def take(self, key: Key) -> Readings:
        """Returns the readings for the next task at this place."""
        position, tried = self._used[key], self._tried.pop(key, {})
        self._used[key] += 1
        found = next((run[key][position] for run in self._recorded if position < len(run.get(key, ()))), {})
        for earlier in self._first_replay.get(key, [])[position : position + 1]:
            found = {
                source: values for source, values in earlier.items() if source.startswith(("uuid", "random"))
            } | found
        if not self._was_stopped:
            return found or tried
        return found | {source: [*values, *found.get(source, [])[len(values) :]] for source, values in tried.items()}


class _ToolReplayer:
    """Repeats all that a recorded tool call did: its interrupts, its writes and puts, and its result or error."""

    def __init__(self, finder: AnswerFinder, store: BaseStore | None) -> None:
        """`store` gets a replayed tool's puts."""
        self._finder, self._store = finder, store
        self._answers, self._table, self._recorder = finder.answers, finder.run.table, finder.recorder
        self._stood_within: dict[str, Snapshot] = {}
        """By task id, the snapshot inside that task's subgraph call from which the run continues."""
        position = self._recorder.position
        for namespace, snapshot in position.latest.items():
            if namespace and position.is_current(checkpoint_of(snapshot).parents):
                self._stood_within |= {task_id: snapshot for _, task_id in calls_in(namespace)}

    def answer(self, opened: OpenCall, call: ToolRun, use: ToolUse, is_replayed: bool) -> CallAnswer | None:
        """Returns the tool's recorded result, or None if the tool is to run for real."""
        finder = self._finder
        if not is_replayed and not finder.continues_a_miss:
            return None
        with finder.working_on(opened):
            candidates = self._answers.asking_or_entering() if is_replayed else []
            same = [
                item
                for item in candidates
                if self._answers.matcher.allowed_differences(self._table, call, item) is not None
            ]
            must_enter = is_replayed and self._must_enter(opened, same)
        if not must_enter and not finder.is_chosen_live(call.name):
            self._ask_as_it_did(call, use, same)
        with finder.working_on(opened):
            reads = ToolReads(use, call, finder)
            found = self._instead_of_entering(opened, same) if must_enter else finder.find(opened, is_replayed, reads)
            if found is None:
                return None
            if found.tool.error and found.tool.error.type == "ValidationError" and use.is_refused_by_its_schema():
                call.answered, opened.was_given = "live", False
                return None  # let the real schema raise the real error
            if found.table.classes is not None:  # from a file, which may build only what the code names
                found.table.classes |= returned_classes(function_of(use.tool) or use.tool._run)
            try:
                result = self._result(found, call)
                sent = [(channel, exact_value(found.table, ref)) for channel, ref in found.tool.sent]
                _change_as_it_did(use.state(), found)
            except NotRestorable as lost:
                raise finder.lost(opened, not_kept("result", lost)) from None
            error = recorded_error(found, partial(finder.lost, opened))
        use.send(sent)
        if found.puts and self._store:
            use.within(lambda: get_store().batch([put_of(found.table, access) for access in found.puts]))
        if error:
            raise error
        return CallAnswer(result)

    def _instead_of_entering(self, opened: OpenCall, same: list[RecordedCall]) -> RecordedCall | None:
        """Handles a tool that would have to run to reach its subagent, which is a miss unless the user has chosen.

        Returns None if the tool may run: the user said so, or this continues a real call of it.
        """
        finder = self._finder
        if decided := finder.take_decided(opened):
            return finder.as_decided(opened, decided)
        if not finder.policy.is_rerun and any(item in self._answers.tried and item.tool.entered for item in same):
            return None
        ended = next((finder.taken_over(item) for item in same if item.is_answer), None)
        raise finder.stop(opened, Miss(finder.place(opened).node, replace(opened.call), "enters", nearest=ended))

    def _must_enter(self, opened: OpenCall, same: list[RecordedCall]) -> bool:
        """Returns whether the tool has to run, to continue inside its subagent or to reach an interrupt there."""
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

    def _ask_as_it_did(self, call: ToolRun, use: ToolUse, same: list[RecordedCall]) -> None:
        """Raises the tool's recorded interrupts that have no answer yet."""
        while asked := self._next_question(call, same):
            call.answered = "recorded"
            answer = use.within(partial(interrupt, value_or_placeholder(asked.table, asked.tool.question)))
            with self._recorder.lock:
                call.answers.append(self._recorder.encoder.put(answer, "answer"))

    def _next_question(self, call: ToolRun, same: list[RecordedCall]) -> RecordedCall | None:
        for item in same:
            if item.tool.question and has_same_answers(self._finder.alike, item, call):
                return item
        return None

    def _result(self, found: RecordedCall, call: ToolRun) -> Any:
        """Returns the recorded result with this run's ids, since a handoff tool returns the message history."""
        earlier, table = found.tool, self._table
        changes = id_changes(found.table, offered_fields(found.table, earlier), table, offered_fields(table, call))
        if earlier.call_id and call.call_id and earlier.call_id != call.call_id:
            changes[earlier.call_id] = call.call_id
        result = with_ids(exact_value(found.table, earlier.result, earlier.tuples), changes)
        return as_result(result, call.name, call.call_id, self._ids_to_drop(found, call, result))

    def _ids_to_drop(self, found: RecordedCall, call: ToolRun, result: Any) -> set[str]:
        """Returns the message ids to remove: those that LangGraph assigns itself, and any that the state has."""
        readings = found.task.readings if found.task else {}
        given = [id for source, ids in readings.items() if source.startswith("uuid of") for id in ids]
        dropped = {str(uuid.UUID(str(id))) for id in given}
        written = [*updates_in(commands_in(result)).values(), result]
        for item in (item for part in written for item in (part if isinstance(part, list) else [part])):
            is_own = isinstance(item, ToolMessage) and item.tool_call_id == call.call_id
            if is_own and not self._finder.claim_id(item.id):
                dropped.add(item.id)
        return dropped


def _change_as_it_did(state: dict[str, Any], found: RecordedCall) -> None:
    """Repeats the changes that the recorded tool made in place to its injected state."""
    for name, ref in (found.tool.assigned | found.tool.mutated).items():
        value, old = exact_value(found.table, ref), state.get(name)
        if name in found.tool.mutated and type(old) is type(value) is list:
            old[:] = value
        elif name in found.tool.mutated and type(old) is type(value) is dict:
            old.clear()
            old.update(value)
        else:
            state[name] = value


class Replayer:
    """Answers the calls of one invocation, as its RunPolicy says. The Runner asks it about each call."""

    def __init__(
        self, finder: AnswerFinder, store: BaseStore | None, readings: RecordedReadings, clock_offset: float
    ) -> None:
        """`store` gets a replayed tool's puts. `clock_offset` is how many seconds ago the recording was made."""
        self._finder, self._policy, self._readings, self._clock_offset = finder, finder.policy, readings, clock_offset
        self._tools, self._table = _ToolReplayer(finder, store), finder.run.table
        self.new_ids = finder.answers.matcher.rules.new_ids
        self._with_placeholders: dict[str, OpenCall] = {}
        """By task id, a request that was answered with a placeholder where a credential had stood."""

    @property
    def miss(self) -> Miss | None:
        return self._finder.miss

    @property
    def answers_models(self) -> bool:
        """Whether any model call may get a recorded answer."""
        tried = self._finder.answers.tried if self._finder.continues_a_miss else []
        return self._policy.replays_models or any(isinstance(item.call, ModelCall) for item in tried)

    def give_sampled(self, call: ModelCall, reply: Ref) -> None:
        """Makes this call, which is about to be answered, get an experiment's sample."""
        self._finder.decide(Decided("sampled", replace(call, reply=reply), overrides=True))

    def source_of_readings(self, key: Key) -> ReadingSource:
        with self._finder.recorder.lock:
            return ReadingSource(self._readings.take(key), self._clock_offset, self.new_ids.generated.add)

    def answer(self, opened: OpenCall | None, sent: Request | None) -> CallAnswer | None:
        """Returns the call's answer, or None if it is to be made for real. Raises Missed if it has no answer."""
        if opened is None:  # the recorder is at fault, and the run is about to stop
            raise Missed(lambda: True)
        opened.is_answered, call = True, opened.call
        if opened.task.has_missed:
            raise self._finder.missed(opened)
        if isinstance(call, ModelCall):
            return self._reply(opened)
        if isinstance(call, Effect):
            self._let_through(opened, call)
            return None
        if isinstance(call, HttpCall):
            given = self._response(opened, call)
        else:
            assert opened.use is not None
            given = self._tools.answer(opened, call, opened.use, self._policy.replays_tool(call.name))
        source = self._with_placeholders.get(opened.task.record.id)
        if given is None and source and self._holds_placeholder(call, sent):
            self._finder.keep_choice_for(opened)
            self._finder.missed(opened)
            raise self._finder.lost(source, _WITHHELD)
        return given

    def _holds_placeholder(self, call: ToolRun | HttpCall, sent: Request | None) -> bool:
        if isinstance(call, ToolRun):
            return call.args is not None and WITHHELD in str(self._table.view(call.args))
        return sent is not None and holds_withheld(sent)

    def check_writes(self, task_id: str, writes: Any) -> None:
        """Stops a task that writes a credential's placeholder to the state. Only replayed calls may use it."""
        if (source := self._with_placeholders.get(task_id)) and WITHHELD in repr(writes):
            raise self._finder.lost(source, _WITHHELD)

    def _let_through(self, opened: OpenCall, effect: Effect) -> None:
        with self._finder.working_on(opened):
            if self._policy.replays_tool(effect.target) and self._policy.replays_tool(effect.detail):
                self._finder.allow_or_stop(opened)
            note_effect(opened)

    # HTTP requests

    def _response(self, opened: OpenCall, call: HttpCall) -> CallAnswer | None:
        finder = self._finder
        with finder.working_on(opened):
            found = finder.find(opened, all(map(self._policy.replays_tool, (call.host, address_of(self._table, call)))))
            if found is None:
                return None
            assert isinstance(found.call, HttpCall)
            if call.answered == "recorded" and self._table.view(call.request).get("unread"):
                raise finder.lost(opened, "Its body is a stream or too large to keep, so it cannot be compared.")
            error = recorded_error(found, partial(finder.lost, opened))
            if found.call.response is not None:
                data = found.table.view(found.call.response)
                if data.get("is_too_large") or "status" not in data:
                    raise finder.lost(opened, f"Its response was over {VALUE_BYTES // 10**6} MB, and was not kept.")
                if data.get("withheld"):
                    self._with_placeholders[opened.task.record.id] = opened
                response = response_from(data)
                call.response, call.error, response.error = found.call.response, finder.taken_over(found).error, error
                return CallAnswer(
                    (response, partial(finder.lost, opened, "The recorded run read less of the response."))
                )
        assert error is not None
        raise error

    # Models

    def _reply(self, opened: OpenCall) -> CallAnswer | None:
        finder = self._finder
        with finder.working_on(opened):
            found = finder.find(opened, self._policy.replays_models)
            if found is None:
                return None
            assert isinstance(found.call, ModelCall)
            error = recorded_error(found, partial(finder.lost, opened))
            if error is None or found.call.chunks:
                try:
                    return CallAnswer(self._reply_of(opened, found, found.call, error))
                except NotRestorable as lost:
                    raise finder.lost(opened, not_kept("reply", lost)) from None
        raise error

    def _reply_of(self, opened: OpenCall, found: RecordedCall, then: ModelCall, error: Exception | None) -> Reply:
        chunks = _chunks_from(exact_value(found.table, then.chunks)) if then.chunks else None
        if chunks and (error or then.was_left):
            assert isinstance(opened.call, ModelCall)
            opened.call.was_left, opened.call.error = then.was_left, self._finder.taken_over(found).error
            so_far = sum(chunks[1:], chunks[0])
            whole = AIMessage(so_far) if isinstance(so_far, str) else message_chunk_to_message(so_far)
            read_less = partial(self._finder.lost, opened, "The recorded run read less of the stream.")
            return Reply([whole], chunks, ending=(lambda: error) if error else read_less)
        reply = exact_value(found.table, then.reply)
        changes = self._free_ids(reply)
        return Reply(
            [with_ids(reply, changes), *(exact_value(found.table, then.alternatives) or ())],
            with_ids(chunks, changes),
        )

    def _free_ids(self, reply: AIMessage) -> dict[str, str]:
        """Returns new ids for a reply whose recorded id would make it replace a message that the state already has."""
        if self._finder.claim_id(reply.id):
            return {}
        return {call["id"]: new_call_id() for call in reply.tool_calls if call["id"]} | {
            str(reply.id): str(uuid.uuid4())
        }


def _chunks_from(changes: list[dict[str, Any]]) -> list[Any]:
    """Rebuilds a stream's chunks. Each was stored as the fields in which it differs from the one before."""
    chunks, fields = [], dict[str, Any]()
    for changed in changes:
        fields = deepcopy(fields | changed)
        chunks.append(fields["text"] if "text" in fields else AIMessageChunk.model_construct(**fields))
    return chunks
