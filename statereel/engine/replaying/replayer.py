"""Decides who answers each call of one invocation: a recording, a person, the real thing, or nobody."""

import uuid
from copy import deepcopy
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, message_chunk_to_message
from langgraph.store.base import BaseStore

from statereel.adapter.http_clients import Request
from statereel.adapter.watcher import Given, Missed, Reply
from statereel.codec.http import WITHHELD, holds_withheld, response_from
from statereel.codec.serial import Lost
from statereel.engine.recording.calls import OpenCall
from statereel.engine.recording.outside import note_effect
from statereel.engine.recording.readings import Source
from statereel.engine.replaying.finder import Finder
from statereel.engine.replaying.readings import Key, RecordedReadings
from statereel.engine.replaying.recorded import Recorded
from statereel.engine.replaying.reviving import new_call_id, not_kept, recorded_error, revived_exactly, with_ids
from statereel.engine.replaying.tools import ToolReplayer
from statereel.limits import VALUE_BYTES
from statereel.model.calls import Effect, HttpCall, Miss, ModelCall, ToolRun, address_of
from statereel.model.requests import Options

_WITHHELD = "Its response held a credential, which is never recorded."


class Replayer:
    def __init__(
        self, finder: Finder, options: Options, store: BaseStore | None, readings: RecordedReadings, set_back: float
    ) -> None:
        """`store` gets a replayed tool's puts. `set_back` is how many seconds ago the recording was made."""
        self._finder, self._options, self._readings, self._set_back = finder, options, readings, set_back
        self._tools, self._table = ToolReplayer(finder, store), finder.run.table
        self.new_ids = finder.library.matcher.excuses.new_ids
        self._with_placeholders: dict[str, OpenCall] = {}
        """By task id, a request that was answered with a placeholder where a credential had stood."""

    @property
    def miss(self) -> Miss | None:
        return self._finder.miss

    @property
    def answers_models(self) -> bool:
        tried = self._finder.library.tried if self._finder.continues_a_miss else []
        return self._options.replays_models or any(isinstance(item.call, ModelCall) for item in tried)

    def source_of_readings(self, key: Key) -> Source:
        with self._finder.recorder.lock:
            return Source(self._readings.take(key), self._set_back, self.new_ids.generated.add)

    def answer(self, opened: OpenCall | None, sent: Request | None) -> Given | None:
        """None where the call is to be made for real."""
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
            given = self._tools.answer(opened, call, opened.use, self._options.replays_tool(call.name))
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
        """A placeholder will do for replayed calls. The state, like a real call, needs the credential itself."""
        if (source := self._with_placeholders.get(task_id)) and WITHHELD in repr(writes):
            raise self._finder.lost(source, _WITHHELD)

    def _let_through(self, opened: OpenCall, effect: Effect) -> None:
        with self._finder.working_on(opened):
            if self._options.replays_tool(effect.target) and self._options.replays_tool(effect.detail):
                self._finder.allow_or_stop(opened)
            note_effect(opened)

    # HTTP requests

    def _response(self, opened: OpenCall, call: HttpCall) -> Given | None:
        finder = self._finder
        with finder.working_on(opened):
            found = finder.find(
                opened, all(map(self._options.replays_tool, (call.host, address_of(self._table, call))))
            )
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
                return Given((response, partial(finder.lost, opened, "The recorded run read less of the response.")))
        assert error is not None
        raise error

    # Models

    def _reply(self, opened: OpenCall) -> Given | None:
        finder = self._finder
        with finder.working_on(opened):
            found = finder.find(opened, self._options.replays_models)
            if found is None:
                return None
            assert isinstance(found.call, ModelCall)
            error = recorded_error(found, partial(finder.lost, opened))
            if error is None or found.call.chunks:
                try:
                    return Given(self._reply_of(opened, found, found.call, error))
                except Lost as lost:
                    raise finder.lost(opened, not_kept("reply", lost)) from None
        raise error

    def _reply_of(self, opened: OpenCall, found: Recorded, then: ModelCall, error: Exception | None) -> Reply:
        chunks = _chunks_from(revived_exactly(found.table, then.chunks)) if then.chunks else None
        if chunks and (error or then.was_left):
            assert isinstance(opened.call, ModelCall)
            opened.call.was_left, opened.call.error = then.was_left, self._finder.taken_over(found).error
            so_far = sum(chunks[1:], chunks[0])
            whole = AIMessage(so_far) if isinstance(so_far, str) else message_chunk_to_message(so_far)
            read_less = partial(self._finder.lost, opened, "The recorded run read less of the stream.")
            return Reply([whole], chunks, ending=(lambda: error) if error else read_less)
        reply = revived_exactly(found.table, then.reply)
        changes = self._free_ids(reply)
        return Reply(
            [with_ids(reply, changes), *(revived_exactly(found.table, then.alternatives) or ())],
            with_ids(chunks, changes),
        )

    def _free_ids(self, reply: AIMessage) -> dict[str, str]:
        """A reply keeps the recorded ids, unless it would then replace a message."""
        if self._finder.claim_id(reply.id):
            return {}
        return {call["id"]: new_call_id() for call in reply.tool_calls if call["id"]} | {
            str(reply.id): str(uuid.uuid4())
        }


def _chunks_from(changes: list[dict[str, Any]]) -> list[Any]:
    """Each was kept as the fields in which it differs from the one before."""
    chunks, fields = [], dict[str, Any]()
    for changed in changes:
        fields = deepcopy(fields | changed)
        chunks.append(fields["text"] if "text" in fields else AIMessageChunk.model_construct(**fields))
    return chunks
