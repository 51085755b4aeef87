"""Handles what a graph's code does outside its steps: while it is built, or in a router or reducer that an edit calls.

No recording has the calls that are made there, so a call that should be replayed is refused. Model clients are built
there too, and want an API key even if they are never called, so they can be given a stand-in.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit
from uuid import UUID

from statereel.compat.http import Request
from statereel.compat.interceptor import CallAnswer, Interceptor
from statereel.compat.patches.clock import WALL_CLOCKS
from statereel.compat.patches.install import install
from statereel.compat.task_context import changed_context, intercepted_by, interceptor_of
from statereel.compat.tool_use import ToolUse
from statereel.errors import Refused
from statereel.loading.importing import missing_variable
from statereel.model.continuation import RunPolicy
from statereel.model.records import Target
from statereel.model.requests import Options
from statereel.project.endpoints import STAND_IN_KEY
from statereel.project.pyproject_settings import replay_settings

T = TypeVar("T")

_USUAL_KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY")


class CallBlocked(BaseException):
    """A replayed model or tool was called outside a step. A node's `except Exception` does not catch this."""


@dataclass
class WhileLoading:
    """The ids and clock readings that a graph's code took while it was imported and built. Those are not replayed."""

    ids: set[str] = field(default_factory=set)
    has_read_the_clock: bool = False


_by_location: dict[str, WhileLoading] = {}
"""Kept for the life of the process, since a module is imported only once."""


def while_loading(target: Target | None) -> WhileLoading:
    """Returns what the target's code has read while loading, in this process."""
    return _by_location.setdefault(target.location, WhileLoading()) if target else WhileLoading()


class _LiveTool:
    answer: CallAnswer | None = None

    def gave(self, result: Any) -> Any:
        return result


@contextmanager
def _live_tool() -> Iterator[_LiveTool]:
    with changed_context(is_in_a_call=True):
        yield _LiveTool()


class _CallBlocker(Interceptor):
    """Blocks the replayed models and tools, and notes the ids and clock readings that the code takes."""

    def __init__(self, policy: RunPolicy, seen: WhileLoading) -> None:
        self._seen = seen
        self._policy, self.answers_models = policy, policy.replays_models

    @property
    def has_failed(self) -> bool:
        return False

    def note_unlogged_reading(self, source: str, value: Any) -> None:
        if source == "uuid":
            self._seen.ids.add(value)
        elif source in WALL_CLOCKS:
            self._seen.has_read_the_clock = True

    def on_chat_model_start(self, *arguments: Any, **details: Any) -> None:
        pass

    def model_answer(self, run_id: UUID, model: Any) -> None:
        if self.answers_models:
            raise CallBlocked("a model")

    def tool_call(self, use: Callable[[], ToolUse]) -> AbstractContextManager[_LiveTool]:
        name = use().tool.name
        if self._policy.replays_tool(name):
            raise CallBlocked(f"the tool {name}")
        return _live_tool()


class _EffectBlocked(BaseException):
    """Stops a router or a reducer before a real effect. The argument says what it was about to do."""


class NotRepeated(Exception):
    """A router or a reducer was stopped before it could repeat a real effect, such as a tool call."""


class _EditCallBlocker(_CallBlocker):
    """Also blocks HTTP requests, connections and programs."""

    def __init__(self, policy: RunPolicy) -> None:
        super().__init__(policy, WhileLoading())

    def tool_call(self, use: Callable[[], ToolUse]) -> AbstractContextManager[_LiveTool]:
        self._block("calls the tool", use().tool.name)
        return _live_tool()

    def http_call(self, read_request: Callable[[], Request], context: Any) -> None:
        address = urlsplit(read_request().url)
        self._block("sends an HTTP request to", address.hostname or "", address.netloc)

    def effect(self, describe: Callable[[], tuple[str, str, str]], context: Any) -> None:
        kind, target, detail = describe()
        self._block("starts the program" if kind == "process" else "opens a connection to", target, detail)

    def _block(self, does: str, *names: str) -> None:
        if all(map(self._policy.replays_tool, names)):
            raise _EffectBlocked(f"it {does} {names[0]}, which an edit does not repeat")


@contextmanager
def nothing_repeated(target: Target | None) -> Iterator[None]:
    """Blocks real effects while an edit or a preview calls routers and reducers. Raises NotRepeated at the first."""
    install()
    outer = interceptor_of(None)
    live = frozenset(replay_settings(target).live)
    policy = RunPolicy(replays_models=bool(outer and outer.answers_models), replays_tools=True, live=live)
    try:
        with intercepted_by(_EditCallBlocker(policy)):
            yield
    except _EffectBlocked as held:
        raise NotRepeated(str(held)) from None


@contextmanager
def calls_blocked(options: Options, target: Target | None) -> Iterator[None]:
    """Refuses a call of a replayed model or tool outside any step. Calls inside a step go to the Runner instead."""
    if options.replay_mode is None:
        yield
        return
    install()
    try:
        with intercepted_by(_CallBlocker(RunPolicy.for_calls(options), while_loading(target))):
            yield
    except CallBlocked as what:
        raise Refused(
            f"This graph calls {what} outside its steps: as it is built, or in a router or a reducer that has to be "
            "called again. Such a call has no recorded answer, so it was not made. Move it into a node, or do not "
            "replay it: --replay none, or Reuse in the app."
        ) from None


@contextmanager
def _stand_in_key(name: str) -> Iterator[None]:
    os.environ[name] = STAND_IN_KEY
    try:
        yield
    finally:
        if os.environ.get(name) == STAND_IN_KEY:
            del os.environ[name]


@contextmanager
def stand_in_keys(are_wanted: bool) -> Iterator[None]:
    """Sets stand-in API keys for clients that nodes build. Enter it after the graph's import, which may load a .env."""
    with ExitStack() as stack:
        for name in _USUAL_KEY_VARIABLES:
            if are_wanted and name not in os.environ:
                stack.enter_context(_stand_in_key(name))
        yield


def despite_missing_keys(action: Callable[[], T]) -> T:
    """Calls `action`, and tries again with a stand-in for each API key whose absence stops the graph's import.

    Setting the stand-ins beforehand would hide a real key in the project's .env.
    """
    with ExitStack() as stack:
        while True:
            try:
                return action()
            except Refused as refusal:
                name = missing_variable(refusal.__cause__) if refusal.__cause__ else None
                if name is None or name in os.environ or not name.endswith("_API_KEY"):
                    raise
                stack.enter_context(_stand_in_key(name))
