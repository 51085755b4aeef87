"""What one LangGraph leaves unfinished and another may not take up. Each answer is about the one that is installed."""

import inspect
from typing import Any

from langgraph.types import Interrupt, Send

from statereel.adapter.nodes import ToolNode, injected_state
from statereel.adapter.optional import find


def takes_send_timeout() -> bool:
    return "timeout" in inspect.signature(Send).parameters


def knows_interrupt(id: str, namespace: str) -> bool:
    """Older versions give all interrupts of a task one id, and ignore an answer to the id of a later one."""
    return bool(find("langgraph.types", "_interrupt_id")) or id == Interrupt.from_ns(None, namespace).id


def takes_payload(node: Any, payload: Any) -> bool:
    """Prebuilt agents have sent a tool call in three forms: with state in its arguments, beside it, or left out."""
    if not isinstance(node, ToolNode):
        return True
    if isinstance(payload, dict) and payload.get("__type") == "tool_call_with_context":
        return hasattr(node, "_extract_state")
    calls = payload if isinstance(payload, list) else []
    return all(_gets_its_state(node, call) for call in calls if isinstance(call, dict) and "args" in call)


def _gets_its_state(node: Any, call: dict[str, Any]) -> bool:
    extract = getattr(node, "_extract_state", None)
    if call.get("name") not in node.tools_by_name or (extract and "config" in inspect.signature(extract).parameters):
        return True
    state, runtime, takes_store = injected_state(node, call["name"])
    if extract is None:  # its agent's router puts them in the arguments
        return state.keys() <= call["args"].keys() and not takes_store
    is_wrapped = getattr(node, "_wrap_tool_call", None) or getattr(node, "_awrap_tool_call", None)
    return not (state or runtime or is_wrapped)
