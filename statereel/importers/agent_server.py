"""Reads threads from an Agent Server. It sends only requests that change nothing, and only to the given address."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import httpx
from langgraph.types import Command
from langgraph_sdk.client import SyncLangGraphClient

from statereel.compat.names import END, PULL, ROOT, START
from statereel.errors import Refused
from statereel.importers.checkpoint_runs import is_uuid
from statereel.importers.checkpoints import SavedCall, SavedCheckpoint, SavedTask, interrupt_and_error_writes
from statereel.importers.message_formats import read_message
from statereel.importers.thread_list import CheckpointSource, NoSteps, ThreadRow, last_message, time_of, user_settings
from statereel.model.graph import Edge, GraphInfo, NodeInfo

CONNECT_SECONDS, ANSWER_SECONDS = 5.0, 30.0
_ABOUT_AN_ASSISTANT = re.compile(r"/assistants/[^/]+/(graph|schemas)$")
_HOW_TO_GIVE_A_KEY = "with --ask-key, or in the Key box on the Runs page"

_SEVERAL_WRITES = "$writes"

BATCH = 100
"""The number of checkpoints or runs that one request asks for."""
_VERSIONS = {"langgraph": "langgraph_version", "langgraph-api": "langgraph_api_version"}


@contextmanager
def open_server(address: str, key: str) -> Iterator["AgentServer"]:
    """Connects to the Agent Server at `address`. `key` is its API key, or empty."""
    name, key = _server_name(address), key.strip()
    with _connect(name, key) as client:
        yield AgentServer(client, name, key)


class AgentServer(CheckpointSource):
    def __init__(self, client: SyncLangGraphClient, name: str, key: str) -> None:
        self._client, self.name = client, name
        self._secret = key.rpartition(" ")[2]
        self._graphs: dict[str, tuple[GraphInfo, list[str] | None]] = {}

    def newest_first(self, skip: int, batch: int) -> Iterator[ThreadRow]:
        with self._expecting_its_json():
            yield from self._rows(skip, min(batch, BATCH))

    def read(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[SavedCheckpoint]:
        with self._expecting_its_json():
            return self._checkpoints(thread, skipped, notes)

    @contextmanager
    def _expecting_its_json(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, AttributeError, ValueError):
            raise _not_a_server(self.name) from None

    def _rows(self, skip: int, batch: int) -> Iterator[ThreadRow]:
        seen: set[str] = set()
        for offset in count(skip, batch):
            threads = self._client.threads.search(limit=batch, offset=offset, sort_by="updated_at", sort_order="desc")
            if not isinstance(threads, list):
                raise _not_a_server(self.name)
            # If a thread is updated between two pages, the others move down and one is listed twice.
            fresh = [thread for thread in threads if thread["thread_id"] not in seen]
            for thread in fresh:
                seen.add(thread["thread_id"])
                yield ThreadRow(
                    id=thread["thread_id"],
                    updated=time_of(thread["updated_at"]),
                    last_message=last_message(thread.get("values")),
                    metadata=self._user_settings(thread["metadata"]),
                )
            if len(threads) < batch or not fresh:
                return

    def _checkpoints(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[SavedCheckpoint]:
        about = self._thread(thread)
        if about is None:
            return []
        if about["status"] == "busy":
            notes.append(f"Thread {thread} is still running on the server. Open it again for its later steps.")
        states, reader = self._history(thread, ""), _StateReader()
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
        """Returns the states of one namespace, newest first."""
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
        """Yields the history of each call that a task made to its subgraph.

        Later calls' namespaces end in |1, |2 and so on.
        """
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
        configurable = self._user_settings(config.get("configurable"))
        configurable.pop("graph_id", None)
        if not configurable.get("user_id"):  # the server adds an empty one when nobody has signed in
            configurable.pop("user_id", None)
        call_config = {key: config[key] for key in ("tags", "run_name", "recursion_limit") if config.get(key)}
        parts = {key: command[key] for key in ("resume", "update", "goto") if command.get(key) is not None}
        stated = config.get("metadata") or {}
        return SavedCall(
            graph=graph,
            input=Command(**parts) if parts else given.get("input"),
            context=context,
            config=configurable,
            call_config=call_config | {"metadata": self._user_settings(run["metadata"])},
            versions={name: str(stated[key]) for name, key in _VERSIONS.items() if stated.get(key)},
        )

    def _user_settings(self, settings: Any) -> dict[str, Any]:
        return self._without_key(user_settings(settings))

    def _without_key(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Drops settings that contain the API key, since a server may copy request headers into the config."""
        return {name: value for name, value in settings.items() if not self._secret or self._secret not in str(value)}

    def _graph(self, assistant: str, notes: list[str]) -> tuple[GraphInfo, list[str] | None]:
        """Returns an assistant's graph, and the keys of its context schema if it has one."""
        if assistant not in self._graphs:
            graph, keys = GraphInfo(), None
            try:
                graph = _graph_of(self._client.assistants.get_graph(assistant, xray=True))
                schema = self._client.assistants.get_schemas(assistant).get("context_schema") or {}
                keys = list(schema["properties"]) if "properties" in schema else None
            except httpx.HTTPStatusError as error:
                is_forbidden = error.response.status_code == 403
                why = "That needs a key that can read assistants." if is_forbidden else "It may have been deleted."
                notes.append(f"The server did not describe the graph of assistant {assistant}. {why}")
            self._graphs[assistant] = graph, keys
        return self._graphs[assistant]


# The connection


def _server_name(address: str) -> str:
    """Checks that an address holds nothing secret, and returns it. Until then, no message may quote it."""
    try:
        url = httpx.URL(address.strip())
        is_address = bool(url.host) and (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        is_address = False
    if not is_address:
        raise Refused("The address cannot be read. Write it as http://127.0.0.1:2024.")
    if url.userinfo or url.query or url.fragment:
        raise Refused(
            "An Agent Server's address has no user, password, ? or #. Write it as http://127.0.0.1:2024, "
            f"and give a key {_HOW_TO_GIVE_A_KEY}."
        )
    return str(url).rstrip("/")


def _headers(key: str) -> dict[str, str]:
    if not key:
        return {}
    if not key.isascii() or not key.isprintable():
        raise Refused("The key contains a character that is not allowed, such as a line break. Copy it again.")
    return {"Authorization" if key.lower().startswith("bearer ") else "X-Api-Key": key}


@contextmanager
def _connect(name: str, key: str) -> Iterator[SyncLangGraphClient]:
    """Yields a client for the server, and turns each kind of failure into a Refused that says what to do."""

    def check(response: httpx.Response) -> None:
        # A key may have access to threads but not to assistants. The thread then opens without a diagram.
        if response.status_code == 403 and _ABOUT_AN_ASSISTANT.search(response.url.path):
            return
        if response.status_code in (401, 403):
            if key:
                raise Refused(f"{name} refused the key. Check that it is for this server and can read threads.")
            raise Refused(f"{name} needs a key. Give it {_HOW_TO_GIVE_A_KEY}.")
        if 300 <= response.status_code < 400:
            raise Refused(f"{name} redirects elsewhere, which statereel does not allow. Give the server's own address.")
        if response.is_success and "json" not in response.headers.get("content-type", ""):
            raise _not_a_server(name)

    # The SDK's own client would add a key from the environment, and retry for seconds.
    http = httpx.Client(
        base_url=name,
        headers=_headers(key),
        timeout=httpx.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS),
        transport=httpx.HTTPTransport(),
        follow_redirects=False,
        event_hooks={"response": [check]},
    )
    try:
        with http:
            yield SyncLangGraphClient(http)
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise Refused(f"Cannot reach {name}: {error}. Check the address, and that the server is running.") from None
    except httpx.TimeoutException:
        raise Refused(
            f"{name} gave no answer in {ANSWER_SECONDS:g} seconds. Try again when the server is less busy."
        ) from None
    except httpx.HTTPStatusError as error:
        # Its body is not quoted: it may repeat the key.
        status = error.response.status_code
        if status < 500 and status != 429:
            raise _not_a_server(name) from None
        reason = httpx.codes.get_reason_phrase(status)
        raise Refused(f"{name} answered {status} {reason}. Try again, or look in the server's log.") from None
    except httpx.RequestError:
        raise Refused(
            f"{name} closed the connection, or does not speak HTTP. Check the address, and that the server is running."
        ) from None


def _not_a_server(name: str) -> Refused:
    return Refused(
        f"{name} does not answer as an Agent Server. Give the API address that langgraph dev prints. "
        "If it is a file, download it and open that."
    )


# The graph's diagram


def _graph_of(drawing: Any) -> GraphInfo:
    """Returns a graph's nodes and edges, from the drawing that `get_graph(xray=True)` gives.

    It lists no fields: a server does not report reducers, and a field without one would be shown as overwritten.
    """
    edges = [Edge(str(e["source"]), str(e["target"]), bool(e.get("conditional"))) for e in drawing["edges"]]
    return _graph([str(node["id"]) for node in drawing["nodes"]], edges)


def _graph(ids: list[str], edges: list[Edge]) -> GraphInfo:
    """Rebuilds nested graphs from the flat drawing, in which a subgraph's nodes are named "outer:inner"."""
    graph = GraphInfo()
    for name in dict.fromkeys(map(_outermost, ids)):
        if name not in (START, END):
            graph.nodes.append(NodeInfo(name, own_subgraph=_subgraph(f"{name}:", ids, edges)))
    for edge in edges:
        outer = Edge(_outermost(edge.source), _outermost(edge.target), edge.conditional)
        is_inside = outer.source == outer.target and ":" in edge.source
        if not is_inside and outer not in graph.edges:
            graph.edges.append(outer)
    return graph


def _outermost(id: str) -> str:
    return id.partition(":")[0]


def _subgraph(prefix: str, ids: list[str], edges: list[Edge]) -> GraphInfo | None:
    inner = {id: id.removeprefix(prefix) for id in ids if id.startswith(prefix)}
    if not inner:
        return None
    own = []
    for edge in edges:
        source, target = inner.get(edge.source, START), inner.get(edge.target, END)
        if edge.source in inner and edge.target in inner:
            own.append(Edge(source, target, edge.conditional))
        # An edge from or to the outside stands for the subgraph's start or end, unless that is drawn itself.
        elif (edge.source in inner or edge.target in inner) and source != target:
            own.append(Edge(source, target))
    return _graph(list(inner.values()), own)


# States as checkpoints


class _StateReader:
    """Converts an Agent Server's states to checkpoints. They are JSON, without LangGraph's control channels."""

    def __init__(self) -> None:
        self.has_unnamed_step = False
        # Each state repeats the previous one's messages. Reusing the objects saves encoding them again.
        self._messages: dict[Any, tuple[dict[str, Any], Any]] = {}

    def read(self, states: list[Any], calls: dict[str, SavedCall]) -> list[SavedCheckpoint]:
        """Converts the history of one namespace."""
        starts = [task for state in states if state["metadata"].get("source") == "input" for task in state["tasks"]]
        is_entrypoint = any(task["name"] != START for task in starts)
        found = [self._saved(state, calls, is_entrypoint) for state in states]
        idle = {saved.id for saved in found if not saved.tasks}
        self.has_unnamed_step |= any(saved.source == "loop" and saved.parent in idle for saved in found)
        return found

    def _saved(self, state: Any, calls: dict[str, SavedCall], is_entrypoint: bool) -> SavedCheckpoint:
        metadata, place = state["metadata"], state["checkpoint"]
        saved = SavedCheckpoint(
            id=place["checkpoint_id"],
            parent=(state.get("parent_checkpoint") or {}).get("checkpoint_id"),
            ns=place.get("checkpoint_ns") or "",
            step=int(metadata.get("step", 0)),
            source=str(metadata.get("source", "loop")),
            parents=dict(metadata.get("parents") or {}),
            next=list(state["next"]),
            call=calls.get(metadata.get("run_id")),
            partial=True,
        )
        if is_entrypoint and saved.call and not saved.ns:
            saved.input = saved.call.input
        values = self._by_channel(state["values"], is_entrypoint)
        saved.keys = {name: key for name, key in (("output", END), ("root", ROOT)) if key in values}
        names = {key: name for name, key in saved.keys.items()}
        saved.values = {names.get(key, key): value for key, value in values.items()}
        saved.tasks = [self._task(task, is_entrypoint) for task in state["tasks"]]
        # The order in which LangGraph applies their writes.
        saved.tasks.sort(key=lambda task: (task.send is not None, task.send or 0, task.node or ""))
        return saved

    def _by_channel(self, values: Any, is_entrypoint: bool) -> dict[str, Any]:
        if values is None:
            return {}
        if is_entrypoint:
            return {END: self._value(values)}
        if isinstance(values, dict):
            return {key: self._value(value) for key, value in values.items()}
        return {ROOT: self._value(values)}

    def _task(self, task: Any, is_entrypoint: bool) -> SavedTask:
        made = SavedTask(id=task["id"], node=task["name"])
        kind, position, *_ = task.get("path") or (PULL, None)
        if kind != PULL and isinstance(position, int):
            made.send = position
        for key, value in self._by_channel(task.get("result"), is_entrypoint).items():
            is_several = isinstance(value, dict) and list(value) == [_SEVERAL_WRITES]
            made.writes += [(key, write) for write in (value[_SEVERAL_WRITES] if is_several else [value])]
        made.writes += interrupt_and_error_writes(task)
        return made

    def _value(self, data: Any) -> Any:
        """Rebuilds the messages in a value. A dict that only has a role and content stays a dict."""
        if isinstance(data, list):
            return [self._value(item) for item in data]
        if not isinstance(data, dict):
            return data
        if data.keys() >= {"type", "content", "additional_kwargs", "response_metadata"}:
            return self._message(data)
        return {key: self._value(value) for key, value in data.items()}

    def _message(self, data: dict[str, Any]) -> Any:
        id = str(data.get("id"))
        if id not in self._messages or self._messages[id][0] != data:
            messages = read_message(data)
            self._messages[id] = data, messages[0] if len(messages) == 1 else data
        return self._messages[id][1]
