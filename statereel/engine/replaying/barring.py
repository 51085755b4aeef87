"""Calls that are made outside any step: as a graph is built, or by a router or a reducer that an edit asks.

No recording has them, so where replay names them they are refused.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from uuid import UUID

from statereel.adapter.hooks import install
from statereel.adapter.surrounding import surrounded_by
from statereel.adapter.tool_use import ToolUse
from statereel.adapter.watcher import Given, Watcher
from statereel.errors import Refused
from statereel.model.requests import Options


class Barred(BaseException):
    """As with a miss, no handler of the graph's takes it for a failure."""


class _LiveTool:
    answer: Given | None = None

    def gave(self, result: Any) -> Any:
        return result


class _Barrier(Watcher):
    def __init__(self, options: Options) -> None:
        self._options, self.replays_models = options, options.replays_models

    def on_chat_model_start(self, *arguments: Any, **details: Any) -> None:
        pass

    def model_answer(self, run_id: UUID) -> None:
        if self.replays_models:
            raise Barred("a model")

    def tool_call(self, use: Callable[[], ToolUse]) -> AbstractContextManager[_LiveTool]:
        name = use().tool.name
        if self._options.replays_tool(name):
            raise Barred(f"the tool {name}")
        return nullcontext(_LiveTool())


@contextmanager
def calls_barred(options: Options) -> Iterator[None]:
    """A driver inside it answers for its own calls."""
    if options.replay is None:
        yield
        return
    install()
    try:
        with surrounded_by(_Barrier(options)):
            yield
    except Barred as what:
        raise Refused(
            f"This graph calls {what} outside its steps: as it is built, or in a router or a reducer that has to be "
            "asked anew. Such a call has no recorded answer, so it was not made. Move it into a node, or do not "
            "replay it."
        ) from None
