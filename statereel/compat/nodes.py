"""Reads LangGraph's compiled nodes and tasks, and the values that nodes and tools return."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal import _constants as names
from langgraph._internal._runnable import RunnableCallable
from langgraph.constants import END
from langgraph.graph import _branch
from langgraph.pregel._write import ChannelWrite, ChannelWriteEntry
from langgraph.runtime import Runtime
from langgraph.types import Command, Interrupt, PregelExecutableTask, Send

from statereel.compat.names import PATH_KEY
from statereel.compat.versions import find

NodeFunction = RunnableCallable
# LangGraph 1.0 allows a langgraph-prebuilt that fails at import. A graph that does without it still runs.
ToolNode: Any = find("langgraph.prebuilt", "ToolNode") or type("ToolNode", (), {})


def ServerRuntime(**parts: Any) -> Any:
    """Returns the object that an Agent Server passes as a factory's `runtime`. Older servers have no class for it."""
    return (find("langgraph_sdk.runtime", "_ExecutionRuntime") or SimpleNamespace)(**parts)


@contextmanager
def current_config(config: Any, store: Any) -> Iterator[None]:
    """Lets `get_config()` and `get_store()` work outside a graph, as an Agent Server does for a factory."""
    configurable = config["configurable"] | {names.CONFIG_KEY_RUNTIME: Runtime(store=store)}
    token = var_child_runnable_config.set(config | {"configurable": configurable})
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def takes_runtime(branch: Any) -> bool:
    """Returns whether a conditional edge's router has a `runtime` parameter."""
    return "runtime" in getattr(branch.path, "func_accepts", ())


def routers_of(node: Any) -> list[Runnable]:
    """Returns the routers of the node's conditional edges."""
    return [writer for writer in node.writers if not isinstance(writer, ChannelWrite)]


def unmapped_choice(error: Exception) -> str | None:
    """Returns the value that a router chose, if the error is that its path map has no such key."""
    is_lookup = traceback.extract_tb(error.__traceback__)[-1].filename == _branch.__file__
    return str(error.args[0]) if isinstance(error, KeyError) and is_lookup else None


def edge_count(node: Any) -> int:
    """Returns how many writes to control channels the node's plain edges make."""
    entries = (entry for writer in node.writers if isinstance(writer, ChannelWrite) for entry in writer.writes)
    return sum(isinstance(entry, ChannelWriteEntry) and ":" in entry.channel for entry in entries)


def injected_state(tool_node: Any, tool: str) -> tuple[dict[str, str | None], str | None, bool]:
    """Returns a tool's `InjectedState` parameters, its `ToolRuntime` parameter, and whether it takes the store."""
    if hasattr(tool_node, "_injected_args"):
        injected = tool_node._injected_args[tool]
        return injected.state, injected.runtime, injected.store is not None

    def table(name: str) -> dict[str, Any]:
        return getattr(tool_node, f"_tool_to_{name}", None) or getattr(tool_node, f"tool_to_{name}", {})

    return table("state_args").get(tool, {}), table("runtime_arg").get(tool), bool(table("store_arg").get(tool))


def send_index(task: PregelExecutableTask) -> int | None:
    """Returns the position of the `Send` that started the task, or None if no `Send` did."""
    kind, index = task.path[:2]
    return index if kind == names.PUSH and isinstance(index, int) else None


def called_task_number(metadata: dict[str, Any]) -> int | None:
    """For code inside a `@task`, returns that task's position among those that its caller started."""
    path: list[Any] = list(metadata.get(PATH_KEY) or ())
    return path[2] if len(path) > 3 and path[-1] is True else None


def is_called(task: PregelExecutableTask) -> bool:
    """Returns whether the task is a `@task` that a node called."""
    return task.path[0] == names.PUSH and task.path[-1] is True


# Whether the installed LangGraph can continue a step that another version left unfinished


def takes_send_timeout() -> bool:
    return "timeout" in inspect.signature(Send).parameters


def knows_interrupt(id: str, namespace: str) -> bool:
    """Returns whether this LangGraph accepts a resume value under this interrupt id.

    Older versions give all interrupts of a task one id, and ignore an answer to the id of a later one.
    """
    return bool(find("langgraph.types", "_interrupt_id")) or id == Interrupt.from_ns(None, namespace).id


def takes_payload(node: Any, payload: Any) -> bool:
    """Returns whether the node can run with this `Send` payload, which another version may have made.

    Prebuilt agents have sent a tool call in three forms: with the state in its arguments, beside it, or left out.
    """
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


# What a node or a tool returned


def commands_in(returned: Any) -> list[Command]:
    items = returned if isinstance(returned, list | tuple) else [returned]
    return [item for item in items if isinstance(item, Command)]


def updates_in(returned: Any) -> dict[str, Any]:
    """Returns the updates that a node returned for its own graph, including keys that the state does not have."""
    items = returned if commands_in(returned) and isinstance(returned, list | tuple) else [returned]
    updates = [item.update if isinstance(item, Command) and not item.graph else item for item in items]
    return {str(key): value for update in updates if isinstance(update, dict) for key, value in update.items()}


def places_in(command: Command) -> list[str | Send]:
    """Returns the command's `goto` as a list."""
    return [command.goto] if isinstance(command.goto, str | Send) else list(command.goto)


def gotos_in(returned: Any) -> list[str]:
    """Returns the names of the nodes that the returned commands or `Send` lead to."""
    places: list[Any] = [returned] if isinstance(returned, Send) else []
    for command in commands_in(returned):
        places += places_in(command)
    return [place.node if isinstance(place, Send) else str(place) for place in places]


def control_count(gotos: list[str]) -> int:
    """Returns how many writes to control channels these `goto` destinations make."""
    return sum(place != END for place in gotos)
