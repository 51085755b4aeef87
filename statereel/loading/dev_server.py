"""Gives a project's graph what `langgraph dev` would: extra config keys, and answers to its `get_client()` requests."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

from langgraph.store.base import BaseStore

from statereel.compat.http import Request
from statereel.compat.http.exchange import NotServed

FOR_EXECUTION = "__is_for_execution__"
"""In a factory's `configurable`: False where the graph is built only to be described."""

_ASSISTANTS = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
"""The server makes the id of a graph's default assistant from this and the graph's name."""


def server_keys(graph: str, thread_id: str, metadata: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the keys that an Agent Server adds to `configurable` and to `metadata` when nobody has signed in."""
    run_id = metadata.get("run_id") or str(uuid5(NAMESPACE_URL, thread_id))  # an opened thread has none
    ids = {"graph_id": graph, "assistant_id": str(uuid5(_ASSISTANTS, graph)), "thread_id": thread_id, "run_id": run_id}
    configurable: dict[str, Any] = {
        **ids,
        "user_id": "",
        "langgraph_auth_user": None,
        "langgraph_auth_user_id": "",
        "langgraph_auth_permissions": [],
        "langgraph_request_id": run_id,
    }
    return configurable, ids


def with_new_run_id(call_config: dict[str, Any]) -> dict[str, Any]:
    """Adds a new `run_id` to the config's metadata. Metadata is recorded, so a replay gets the same id."""
    return call_config | {"metadata": (call_config.get("metadata") or {}) | {"run_id": str(uuid4())}}


_NO_TIME = "1970-01-01T00:00:00+00:00"  # the clock would make each replay differ


class LocalServer:
    """Answers the requests that a graph makes of its own Agent Server, about its thread and the store.

    It lasts for one call of the graph. Only what goes into the store lasts longer.
    """

    def __init__(self, store: BaseStore, configurable: dict[str, Any]) -> None:
        self.store = store
        self.is_recorded: Callable[[Request], bool] = lambda request: False
        self._thread_id = configurable.get("thread_id")
        self._metadata = {key: configurable[key] for key in ("graph_id", "assistant_id") if key in configurable}

    async def answer(self, request: Request) -> tuple[int, Any]:
        """Returns the HTTP status and the JSON body. Raises `NotServed` for a request that needs a real server."""
        url = urlsplit(request.url)
        given: dict[str, Any] = dict(parse_qsl(url.query)) | (json.loads(request.body) if request.body else {})
        if url.path == f"/threads/{self._thread_id}" and request.method in ("GET", "PATCH"):
            self._metadata |= given.get("metadata") or {}
            times = {"created_at": _NO_TIME, "updated_at": _NO_TIME}
            return 200, {"thread_id": self._thread_id, "metadata": self._metadata, "status": "busy", **times}
        match request.method, url.path:
            case "PUT", "/store/items":
                await self.store.aput(tuple(given["namespace"]), given["key"], given["value"], given.get("index"))
                return 204, None
            case "DELETE", "/store/items":
                await self.store.adelete(tuple(given["namespace"]), given["key"])
                return 204, None
            case "GET", "/store/items":
                item = await self.store.aget(tuple(given["namespace"].split(".")), given["key"])
                return 200, item and item.dict()
            case "POST", "/store/items/search":
                options = _picked(given, "filter", "query", "limit", "offset")
                items = await self.store.asearch(tuple(given["namespace_prefix"]), **options)
                return 200, {"items": [item.dict() for item in items]}
            case "POST", "/store/namespaces":
                ends: dict[str, Any] = {key: tuple(given[key]) for key in _picked(given, "prefix", "suffix")}
                options = _picked(given, "max_depth", "limit", "offset")
                return 200, {"namespaces": await self.store.alist_namespaces(**ends, **options)}
        raise NotServed(
            f"{request.method} {url.path} needs an Agent Server. In its place, statereel answers get_client() only "
            "about the store and this thread's metadata. Start `langgraph dev`, and give get_client() its url."
        )


def _picked(given: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: given[key] for key in keys if given.get(key)}
