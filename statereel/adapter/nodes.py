"""What a compiled node or a task is made of."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal import _constants as names
from langgraph._internal._runnable import RunnableCallable
from langgraph.graph import _branch
from langgraph.pregel._write import ChannelWrite, ChannelWriteEntry
from langgraph.runtime import Runtime
from langgraph.types import PregelExecutableTask

from statereel.adapter.names import PATH_KEY
from statereel.adapter.optional import find
from statereel.adapter.optional import timeout_of as timeout_of

NodeFunction = RunnableCallable
# LangGraph 1.0 allows a langgraph-prebuilt that fails at import. A graph that does without it still runs.
ToolNode: Any = find("langgraph.prebuilt", "ToolNode") or type("ToolNode", (), {})


def ServerRuntime(**parts: Any) -> Any:
    """What the Agent Server gives a factory's `runtime` parameter. An older server has no such class."""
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
    """Whether a conditional edge's router has a `runtime` parameter."""
    return "runtime" in getattr(branch.path, "func_accepts", ())


def routers_of(node: Any) -> list[Runnable]:
    return [writer for writer in node.writers if not isinstance(writer, ChannelWrite)]


def unmapped_choice(error: Exception) -> str | None:
    """What a router returned, if the error is that its path map has no such key."""
    is_lookup = traceback.extract_tb(error.__traceback__)[-1].filename == _branch.__file__
    return str(error.args[0]) if isinstance(error, KeyError) and is_lookup else None


def edge_count(node: Any) -> int:
    """How many control writes the node's plain edges make."""
    entries = (entry for writer in node.writers if isinstance(writer, ChannelWrite) for entry in writer.writes)
    return sum(isinstance(entry, ChannelWriteEntry) and ":" in entry.channel for entry in entries)


def injected_state(tool_node: Any, tool: str) -> tuple[dict[str, str | None], str | None, bool]:
    """A tool's `InjectedState` parameters, its `ToolRuntime` parameter, and whether it takes the store."""
    if hasattr(tool_node, "_injected_args"):
        injected = tool_node._injected_args[tool]
        return injected.state, injected.runtime, injected.store is not None

    def table(name: str) -> dict[str, Any]:
        return getattr(tool_node, f"_tool_to_{name}", None) or getattr(tool_node, f"tool_to_{name}", {})

    return table("state_args").get(tool, {}), table("runtime_arg").get(tool), bool(table("store_arg").get(tool))


def send_index(task: PregelExecutableTask) -> int | None:
    kind, index = task.path[:2]
    return index if kind == names.PUSH and isinstance(index, int) else None


def called_task_number(metadata: dict[str, Any]) -> int | None:
    """For code in a `@task`: which of its caller's it is."""
    path: list[Any] = list(metadata.get(PATH_KEY) or ())
    return path[2] if len(path) > 3 and path[-1] is True else None


def is_called(task: PregelExecutableTask) -> bool:
    """A `@task` that a node called."""
    return task.path[0] == names.PUSH and task.path[-1] is True
