"""Records what a node's own code does outside the process: HTTP requests, other connections, and programs it starts."""

from collections.abc import Callable
from dataclasses import replace
from types import TracebackType
from typing import Self
from urllib.parse import urlsplit

from statereel.codec.http_messages import command_without_credentials, request_data, request_digests, response_data
from statereel.compat.http import Request, Response
from statereel.compat.interceptor import Missed
from statereel.compat.task_context import TaskContext, changed_context
from statereel.model.calls import Effect, HttpCall
from statereel.recording.call_recorder import CallRecorder, OpenCall

_LONGEST_DETAIL = 500


class OutsideCallRecorder(CallRecorder):
    """The third layer of `Recorder`: it records requests, connections and programs."""

    def http_call(self, read_request: Callable[[], Request], context: TaskContext) -> "_Exchange | None":
        return None if self._is_working_for_another_call(context) else _Exchange(self, read_request, context)

    def effect(self, describe: Callable[[], tuple[str, str, str]], context: TaskContext) -> None:
        if not self._is_working_for_another_call(context):
            with changed_context(is_in_a_call=True):
                self.answer(self.guarded(self._effect_began, describe, context))

    def _is_working_for_another_call(self, context: TaskContext) -> bool:
        """Returns whether the code belongs to a task that has ended, while a real call is under way.

        A client's background task, which an earlier node started, may be doing the work of a later node's call.
        """
        has_ended = bool(context.metadata) and not self.is_running(self.task_of(context.metadata).record.id)
        return has_ended and any(not item.was_given for item in list(self.under_way))

    def _effect_began(self, describe: Callable[[], tuple[str, str, str]], context: TaskContext) -> OpenCall:
        kind, target, detail = describe()
        effect = Effect("process" if kind == "process" else "connection", target)
        with self.lock:
            opened = self.open_call(effect, context.metadata)
        # A command line may hold secrets, so it is stored only with a miss, where the user has to decide on it.
        opened.call = replace(effect, detail=command_without_credentials(detail[:_LONGEST_DETAIL]))
        if not self.is_replaying:
            note_effect(opened)
        return opened


def note_effect(opened: OpenCall) -> None:
    """Records that a connection was really opened or a program started. A task lists each host and program once."""
    effect, done = opened.call, opened.task.record.effects
    assert isinstance(effect, Effect)
    if all(item.target != effect.target for item in done):
        done.append(Effect(effect.effect, effect.target, effect.detail if effect.effect == "connection" else ""))


class _Exchange:
    """Records or answers one HTTP request. It is its own context manager, for sync and for async clients."""

    answer: Response | None = None

    def __init__(self, calls: OutsideCallRecorder, read_request: Callable[[], Request], context: TaskContext) -> None:
        self._calls, self._read_request, self._context = calls, read_request, context
        self._opened: OpenCall | None = None
        self._request: Request | None = None
        self._working = changed_context(is_in_a_call=True)
        self.ran_out: Callable[[], BaseException] = lambda: Missed(lambda: True)

    def __enter__(self) -> Self:
        try:
            return self._begin()
        except Missed as missed:
            missed.wait()
            raise

    async def __aenter__(self) -> Self:
        try:
            return self._begin()
        except Missed as missed:
            await missed.await_settled()
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._working.__exit__(None, None, None)
        if self._opened:
            self._calls.guarded(self._calls.close_call, self._opened, error)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.__exit__(kind, error, traceback)

    def _begin(self) -> Self:
        self._working.__enter__()
        try:
            self._opened = self._calls.guarded(self._open)
            if given := self._calls.answer(self._opened, self._request):
                self.answer, self.ran_out = given.value
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def _open(self) -> OpenCall:
        request = self._request = self._read_request()
        data, calls = request_data(request), self._calls
        with calls.lock:
            call = HttpCall(urlsplit(request.url).hostname or "", calls.encoder.put(data, "request"))
            call.digests = request_digests(request)
            return calls.open_call(call, self._context.metadata)

    def responded(self, so_far: Callable[[], Response]) -> None:
        """Arranges to record the response when the node has ended, since its body may still be streaming."""
        opened, request, calls = self._opened, self._request, self._calls
        if opened is None or request is None:
            return

        def keep() -> None:
            call, response = opened.call, so_far()
            assert isinstance(call, HttpCall)
            call.response = calls.encoder.put(response_data(response, request), "response body")
            if isinstance(response.error, Exception):
                call.error = calls.raised(response.error, call)

        opened.task.unsettled.append(keep)
