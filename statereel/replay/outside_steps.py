"""Calls that are made outside any step: as a graph is built, or by a router or a reducer that an edit asks.

No recording has them, so where replay names them they are refused.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit
from uuid import UUID

from statereel.compat.http import Request
from statereel.compat.patches.clock import WALL_CLOCKS
from statereel.compat.patches.install import install
from statereel.compat.task_context import surrounded_by, watcher_of, working
from statereel.compat.tool_use import ToolUse
from statereel.compat.watcher import Given, Watcher
from statereel.errors import Refused
from statereel.loading.importing import missing_variable
from statereel.model.continuation import RunPolicy
from statereel.model.records import Target
from statereel.model.requests import Options
from statereel.project.pyproject_settings import replay_settings

# Calls that are made outside any step: as a graph is built, or by a router or a reducer that an edit asks.


class Barred(BaseException):
    """As with a miss, no handler of the graph's takes it for a failure."""


@dataclass
class WhileLoading:
    """What a graph's code has read while it was imported and built. A replay cannot give it recorded values there."""

    ids: set[str] = field(default_factory=set)
    has_read_the_clock: bool = False


_by_location: dict[str, WhileLoading] = {}
"""For as long as the process lives, since a module is imported only once."""


def while_loading(target: Target | None) -> WhileLoading:
    return _by_location.setdefault(target.location, WhileLoading()) if target else WhileLoading()


class _LiveTool:
    answer: Given | None = None

    def gave(self, result: Any) -> Any:
        return result


@contextmanager
def _live_tool() -> Iterator[_LiveTool]:
    with working(is_in_a_call=True):
        yield _LiveTool()


class _Barrier(Watcher):
    def __init__(self, policy: RunPolicy, seen: WhileLoading) -> None:
        self._seen = seen
        self._policy, self.answers_models = policy, policy.replays_models

    @property
    def has_failed(self) -> bool:
        return False

    def note_untaped(self, source: str, value: Any) -> None:
        if source == "uuid":
            self._seen.ids.add(value)
        elif source in WALL_CLOCKS:
            self._seen.has_read_the_clock = True

    def on_chat_model_start(self, *arguments: Any, **details: Any) -> None:
        pass

    def model_answer(self, run_id: UUID, model: Any) -> None:
        if self.answers_models:
            raise Barred("a model")

    def tool_call(self, use: Callable[[], ToolUse]) -> AbstractContextManager[_LiveTool]:
        name = use().tool.name
        if self._policy.replays_tool(name):
            raise Barred(f"the tool {name}")
        return _live_tool()


class _Held(BaseException):
    """The argument says what the code was about to do."""


class NotRepeated(Exception):
    """A router or a reducer was about to do something real that it has done before."""


class _EditBarrier(_Barrier):
    def __init__(self, policy: RunPolicy) -> None:
        super().__init__(policy, WhileLoading())

    def tool_call(self, use: Callable[[], ToolUse]) -> AbstractContextManager[_LiveTool]:
        self._hold("calls the tool", use().tool.name)
        return _live_tool()

    def http_call(self, read_request: Callable[[], Request], origin: Any) -> None:
        address = urlsplit(read_request().url)
        self._hold("sends an HTTP request to", address.hostname or "", address.netloc)

    def effect(self, describe: Callable[[], tuple[str, str, str]], origin: Any) -> None:
        kind, target, detail = describe()
        self._hold("starts the program" if kind == "process" else "opens a connection to", target, detail)

    def _hold(self, does: str, *names: str) -> None:
        if all(map(self._policy.replays_tool, names)):
            raise _Held(f"it {does} {names[0]}, which an edit does not repeat")


@contextmanager
def nothing_repeated(target: Target | None) -> Iterator[None]:
    """For the routers and reducers that an edit, or each preview of one, calls again. Raises NotRepeated."""
    install()
    outer = watcher_of(None)
    live = frozenset(replay_settings(target).live)
    policy = RunPolicy(replays_models=bool(outer and outer.answers_models), replays_tools=True, live=live)
    try:
        with surrounded_by(_EditBarrier(policy)):
            yield
    except _Held as held:
        raise NotRepeated(str(held)) from None


@contextmanager
def calls_barred(options: Options, target: Target | None) -> Iterator[None]:
    """A driver inside it answers for its own calls."""
    if options.replay_mode is None:
        yield
        return
    install()
    try:
        with surrounded_by(_Barrier(RunPolicy.for_calls(options), while_loading(target))):
            yield
    except Barred as what:
        raise Refused(
            f"This graph calls {what} outside its steps: as it is built, or in a router or a reducer that has to be "
            "asked anew. Such a call has no recorded answer, so it was not made. Move it into a node, or do not "
            "replay it: --replay none, or Reuse in the app."
        ) from None


# A model client wants a key when it is built, even if it is never called.

T = TypeVar("T")

_STAND_IN = "statereel-had-no-key"
_USUAL = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY")


@contextmanager
def _set(name: str) -> Iterator[None]:
    os.environ[name] = _STAND_IN
    try:
        yield
    finally:
        if os.environ.get(name) == _STAND_IN:
            del os.environ[name]


@contextmanager
def stand_in_keys(are_wanted: bool) -> Iterator[None]:
    """For the clients that nodes build. Enter it once the graph is imported, which may load a .env."""
    with ExitStack() as stack:
        for name in _USUAL:
            if are_wanted and name not in os.environ:
                stack.enter_context(_set(name))
        yield


def despite_missing_keys(action: Callable[[], T]) -> T:
    """For those that are built on import. A stand-in that was set beforehand would hide the key in a .env."""
    with ExitStack() as stack:
        while True:
            try:
                return action()
            except Refused as refusal:
                name = missing_variable(refusal.__cause__) if refusal.__cause__ else None
                if name is None or name in os.environ or not name.endswith("_API_KEY"):
                    raise
                stack.enter_context(_set(name))
