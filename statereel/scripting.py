"""What an exported script calls to repeat a run that had changed model requests, or another model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs

from statereel.compat.loop import Loop
from statereel.compat.task_context import intercepted_by
from statereel.errors import Refused, unknown
from statereel.execution.call_settings import named_model
from statereel.execution.request_changer import Changes, RequestChanger
from statereel.model.records import Snapshot, from_data
from statereel.model.request_changes import Endpoint, RequestChange
from statereel.model.requests import Options
from statereel.model.run import Position
from statereel.model.values import Values
from statereel.recording.steps import NamespaceRecorder
from statereel.replay.outside_steps import despite_missing_keys, stand_in_keys

__all__ = ["ChangedRequests", "build_without_own_key"]


class ChangedRequests:
    """Calls a graph with changes to its model requests, or with another model. Nothing is stored.

    A change to one call is made once, however many times the graph is called through the same object.

    Args:
        *changes: Dicts with the keys `system`, `rewrites`, `drop_messages`, `drop_tools`, `params` and `scope`.
        model, base_url, api_key: Another model, as for `statereel.run`.
        temperature, max_tokens: Parameters for that model.

    Raises:
        Refused: A change has an unknown key or a value of the wrong type, or the model cannot be built.
    """

    def __init__(
        self,
        *changes: dict[str, Any],
        model: str | None = None,
        base_url: str = "",
        api_key: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> None:
        self._changes = Changes(_parsed(changes), swap=None)
        if model is not None or base_url:
            endpoint = Endpoint(base_url, model or "", temperature, max_tokens)
            self._changes.swap = named_model(endpoint, Options(api_key=api_key), target=None)
            self._changes.swap.check()

    def invoke(self, graph: Any, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        """Returns `graph.invoke(input, config, **options)`, with the changes made."""
        with self._changing(graph, config) as (graph, config):
            return graph.invoke(input, config, **options)

    async def ainvoke(self, graph: Any, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        """Like `invoke`, for `graph.ainvoke`."""
        with self._changing(graph, config) as (graph, config):
            return await graph.ainvoke(input, config, **options)

    @contextmanager
    def _changing(self, graph: Any, config: RunnableConfig | None) -> Iterator[tuple[Any, RunnableConfig | None]]:
        if not self._changes:
            yield graph, config
            return
        changer = _UnstoredChanger(Values(), Position([]), 0, self._changes)
        with changer, intercepted_by(changer), stand_in_keys(self._changes.swap is not None):
            # A node's cached result was made with another request, or by another model.
            yield graph.copy({"cache": None}), merge_configs(config, {"callbacks": [changer]})
        changer.raise_fault()


def build_without_own_key(build: Callable[[], None]) -> None:
    """Calls a function that imports and builds a graph, with a stand-in for each API key whose absence stops it."""

    def attempt() -> None:
        try:
            build()
        except Exception as error:
            raise Refused(f"The graph could not be built: {error}") from error

    despite_missing_keys(attempt)


def _parsed(changes: Sequence[dict[str, Any]]) -> list[RequestChange]:
    try:
        parsed = [from_data(RequestChange, change) for change in changes]
    except ValueError as error:
        raise Refused(f"A change is not in the form that docs/sharing.md describes. {error}") from None
    known = [item.name for item in fields(RequestChange) if item.name != "endpoint"]
    for key in (key for change in changes for key in change if key not in known):
        raise unknown("key of a change", key, known)
    return parsed


class _UnstoredChanger(RequestChanger):
    """Changes the requests of one graph call, which runs on the graph's own checkpointer."""

    sends_whole_history = True

    def observe(self, loop: Loop) -> NamespaceRecorder | None:
        with self.lock:
            namespace = super().observe(loop)
            if namespace and loop.is_restored and namespace.last is None:
                namespace.add_as_found()
            return namespace

    def keep(self, snapshot: Snapshot) -> None:
        snapshot.bind(self.encoder.table)

    def before_step(self, observer: NamespaceRecorder) -> None:
        self.raise_fault()

    def raise_fault(self) -> None:
        """Without its records it cannot tell which call a change is for, so the graph must not go on."""
        if self.fault:
            raise self.fault
