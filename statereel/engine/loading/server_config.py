"""What an Agent Server adds to the config of a project's factory and graph."""

from typing import Any
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

FOR_EXECUTION = "__is_for_execution__"
"""In a factory's `configurable`: False where the graph is built only to be described."""

_ASSISTANTS = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
"""The server makes the id of a graph's default assistant from this and the graph's name."""


def server_keys(graph: str, thread_id: str, metadata: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """For `configurable` and for `metadata`, as when nobody has signed in. `metadata` is the call's own."""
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
    """The id is kept in the metadata, which is recorded, so that a replay gets the same one."""
    return call_config | {"metadata": (call_config.get("metadata") or {}) | {"run_id": str(uuid4())}}
