"""An Agent Server's threads, by requests that only read."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import httpx
from langgraph.types import Command
from langgraph_sdk.client import SyncLangGraphClient

from statereel.model.graph import GraphInfo
from statereel.readers.builder import is_uuid
from statereel.readers.client import connect, not_a_server, server_name
from statereel.readers.drawings import graph_of
from statereel.readers.listing import NoSteps, ThreadRow, ThreadSource, callers_own, last_message, time_of
from statereel.readers.saved import Saved, SavedCall
from statereel.readers.server_states import StateReader

BATCH = 100
"""Checkpoints or calls in one request."""
_VERSIONS = {"langgraph": "langgraph_version", "langgraph-api": "langgraph_api_version"}


@contextmanager
def open_server(address: str, key: str) -> Iterator["AgentServer"]:
    name, key = server_name(address), key.strip()
    with connect(name, key) as client:
        yield AgentServer(client, name, key)


class AgentServer(ThreadSource):
    def __init__(self, client: SyncLangGraphClient, name: str, key: str) -> None:
        self._client, self.name = client, name
        self._secret = key.rpartition(" ")[2]
        self._graphs: dict[str, tuple[GraphInfo, list[str] | None]] = {}

    def newest_first(self, skip: int, batch: int) -> Iterator[ThreadRow]:
        with self._expecting_its_json():
            yield from self._rows(skip, min(batch, BATCH))

    def read(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[Saved]:
        with self._expecting_its_json():
            return self._checkpoints(thread, skipped, notes)

    @contextmanager
    def _expecting_its_json(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, AttributeError, ValueError):
            raise not_a_server(self.name) from None

    def _rows(self, skip: int, batch: int) -> Iterator[ThreadRow]:
        seen: set[str] = set()
        for offset in count(skip, batch):
            threads = self._client.threads.search(limit=batch, offset=offset, sort_by="updated_at", sort_order="desc")
            if not isinstance(threads, list):
                raise not_a_server(self.name)
            # A thread that is used meanwhile moves the others down.
            fresh = [thread for thread in threads if thread["thread_id"] not in seen]
            for thread in fresh:
                seen.add(thread["thread_id"])
                yield ThreadRow(
                    id=thread["thread_id"],
                    updated=time_of(thread["updated_at"]),
                    last_message=last_message(thread.get("values")),
                    metadata=self._own(thread["metadata"]),
                )
            if len(threads) < batch or not fresh:
                return

    def _checkpoints(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[Saved]:
        about = self._thread(thread)
        if about is None:
            return []
        if about["status"] == "busy":
            notes.append(f"Thread {thread} is still running on the server. Open it again for its later steps.")
        states, reader = self._history(thread, ""), StateReader()
        if not states:
            raise NoSteps(f"Thread {thread} has no checkpoint yet. Run a graph on it, then open it again.")
        calls = {run["run_id"]: self._call(run, notes) for run in self._runs(thread)}
        found = reader.read(states, calls)
        for inner in self._subgraph_histories(thread, states, skipped, seen=set()):
            found += reader.read(inner, calls)
        for saved in found:
            if not saved.ns and not saved.parent and not saved.call:  # update_state made it, or it is a copy
                graph, _ = self._graph(about["metadata"]["graph_id"], notes)
                saved.call = SavedCall(graph)
        if reader.has_unnamed_step:
            notes.append("The server does not say which node ran in some steps, as after a join.")
        return found

    def _thread(self, thread: str) -> Any:
        if not is_uuid(thread.lower()):
            return None
        try:
            return self._client.threads.get(thread)
        except httpx.HTTPStatusError as error:
            if error.response.status_code == 404:
                return None
            raise

    def _history(self, thread: str, ns: str) -> list[Any]:
        """Newest first."""
        states: dict[str, Any] = {}
        place: Any = {"checkpoint_ns": ns} if ns else None
        before: Any = None
        while True:
            page: list[Any] = self._client.threads.get_history(thread, limit=BATCH, before=before, checkpoint=place)
            known = len(states)
            states |= {state["checkpoint"]["checkpoint_id"]: state for state in page}
            if len(page) < BATCH or len(states) == known:
                return list(states.values())
            before = {"configurable": page[-1]["checkpoint"]}  # not the form that the SDK documents, which fails

    def _subgraph_histories(
        self, thread: str, states: list[Any], skipped: Counter[str], seen: set[str]
    ) -> Iterator[list[Any]]:
        tasks = [task for state in states for task in state["tasks"] if task.get("checkpoint")]
        for task in tasks:
            try:
                histories = list(self._calls_of_subgraph(thread, task["checkpoint"]["checkpoint_ns"], seen))
            except httpx.HTTPStatusError:  # the server's graph no longer has that subgraph
                skipped["subgraph"] += 1
                continue
            for history in histories:
                yield history
                yield from self._subgraph_histories(thread, history, skipped, seen)

    def _calls_of_subgraph(self, thread: str, ns: str, seen: set[str]) -> Iterator[list[Any]]:
        """A node's later calls of its subgraph have namespaces that end in |1, |2 and so on."""
        if history := self._history(thread, ns):
            for number in count(1):
                yield history
                if not (history := self._history(thread, f"{ns}|{number}")):
                    return
        # A subgraph with checkpointer=True has one namespace for all its calls, with no task id.
        shared = re.sub(r":[^|]*", "", ns)
        if shared not in seen:
            seen.add(shared)
            yield self._history(thread, shared)

    def _runs(self, thread: str) -> list[Any]:
        runs: dict[str, Any] = {}
        while True:
            known = len(runs)
            page = self._client.runs.list(thread, limit=BATCH, offset=known)
            runs |= {run["run_id"]: run for run in page}
            if len(page) < BATCH or len(runs) == known:
                return list(runs.values())

    def _call(self, run: Any, notes: list[str]) -> SavedCall:
        given = run.get("kwargs") or {}
        config, command = given.get("config") or {}, given.get("command") or {}
        graph, context_keys = self._graph(run["assistant_id"], notes)
        # The server copies `configurable` into the context, and passes on only what the schema declares.
        context = {
            key: value
            for key, value in self._without_key(given.get("context") or {}).items()
            if context_keys is None or key in context_keys
        }
        configurable = self._own(config.get("configurable"))
        configurable.pop("graph_id", None)
        if not configurable.get("user_id"):  # the server's blank, where nobody has signed in
            configurable.pop("user_id", None)
        call_config = {key: config[key] for key in ("tags", "run_name", "recursion_limit") if config.get(key)}
        parts = {key: command[key] for key in ("resume", "update", "goto") if command.get(key) is not None}
        stated = config.get("metadata") or {}
        return SavedCall(
            graph=graph,
            input=Command(**parts) if parts else given.get("input"),
            context=context,
            config=configurable,
            call_config=call_config | {"metadata": self._own(run["metadata"])},
            versions={name: str(stated[key]) for name, key in _VERSIONS.items() if stated.get(key)},
        )

    def _own(self, settings: Any) -> dict[str, Any]:
        return self._without_key(callers_own(settings))

    def _without_key(self, settings: dict[str, Any]) -> dict[str, Any]:
        """A server may be set to copy a request's headers into the config, and the key with them."""
        return {name: value for name, value in settings.items() if not self._secret or self._secret not in str(value)}

    def _graph(self, assistant: str, notes: list[str]) -> tuple[GraphInfo, list[str] | None]:
        """Its diagram, and the keys of its context schema if it has one."""
        if assistant not in self._graphs:
            graph, keys = GraphInfo(), None
            try:
                graph = graph_of(self._client.assistants.get_graph(assistant, xray=True))
                schema = self._client.assistants.get_schemas(assistant).get("context_schema") or {}
                keys = list(schema["properties"]) if "properties" in schema else None
            except httpx.HTTPStatusError as error:
                is_barred = error.response.status_code == 403
                why = "That takes a key that may read assistants." if is_barred else "It may be deleted."
                notes.append(f"The server did not describe the graph of assistant {assistant}. {why}")
            self._graphs[assistant] = graph, keys
        return self._graphs[assistant]
