"""What a graph needs in order to run, decided by looking at it. A retry would repeat side effects."""

import dis
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableLambda, RunnableWithFallbacks
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel

from statereel.adapter.nodes import NodeFunction, ToolNode, injected_state, timeout_of
from statereel.own_code import is_users_file

_MOST_PARTS = 20_000
# What a subclass of a tool, a chat model or any Runnable writes: the sync method, and its async twin.
_METHOD_PAIRS = {"_run": "_arun", "_generate": "_agenerate", "invoke": "ainvoke"}


def _inside(part: Any) -> list[Any]:
    if isinstance(part, Pregel):
        branches = getattr(getattr(part, "builder", None), "branches", {})
        routers = [branch.path for named in branches.values() for branch in named.values()]
        nodes = part.nodes.values()
        return [
            *(node.bound for node in nodes),
            *(graph for node in nodes for graph in node.subgraphs),
            *routers,
        ]
    if isinstance(part, ToolNode):
        return [
            *part.tools_by_name.values(),
            *(value for value in vars(part).values() if inspect.isroutine(value)),
        ]
    if isinstance(part, RunnableWithFallbacks):
        return list(part.runnables)
    if isinstance(part, BaseTool | Runnable):
        return [getattr(part, name, None) for name in ("func", "afunc", "coroutine", "steps", "bound")]
    if isinstance(part, partial):
        return [part.func, *part.args]
    if inspect.ismethod(part):
        return [part.__self__, part.__func__]
    if inspect.isfunction(part):
        found = []
        for cell in part.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                found.append(cell.cell_contents)
        return [*found, getattr(part, "__wrapped__", None)]
    return list(part[:100]) if isinstance(part, list | tuple) else []


def _parts(graph: Pregel) -> Iterator[Any]:
    """Nodes, routers, tools and middleware, which `create_agent` keeps only in closures."""
    seen: dict[int, Any] = {}
    todo: list[Any] = [graph]
    while todo and len(seen) < _MOST_PARTS:
        part = todo.pop()
        if id(part) not in seen:
            seen[id(part)] = part
            yield part
            todo += _inside(part)


def _is_stub(method: Any) -> bool:
    """It only raises, or does nothing. Such a method is written because the base class demands it."""
    if not inspect.isfunction(method):
        return method is None
    code = inspect.unwrap(method).__code__
    can_return = any(instruction.opname.startswith("RETURN") for instruction in dis.get_instructions(code))
    is_empty = all(
        instruction.opname in ("RESUME", "NOP", "RETURN_VALUE")
        or (instruction.opname.endswith("_CONST") and instruction.argval is None)
        for instruction in dis.get_instructions(code)
    )
    return is_empty or not can_return


@cache
def _has_only_async_methods(kind: type) -> bool:
    for sync, twin in _METHOD_PAIRS.items():
        owner = next((base for base in kind.__mro__ if twin in vars(base)), None)
        # LangChain's own twins only hand the sync method to a thread.
        if owner and not owner.__module__.startswith("langchain_core.") and _is_stub(getattr(kind, sync, None)):
            return True
    return False


def _async_only(part: Any) -> bool:
    kind: type = type(part)
    if isinstance(part, Runnable) and _has_only_async_methods(kind):
        return True
    if isinstance(part, NodeFunction | RunnableLambda):
        return getattr(part, "func", None) is None
    if isinstance(part, BaseTool):
        return bool(getattr(part, "coroutine", None)) and getattr(part, "func", None) is None
    if isinstance(part, Pregel):
        return any(timeout_of(node) for node in part.nodes.values())  # LangGraph times out async nodes only
    own = _own_wrappers(part)
    return any(name.startswith("a") and name[1:] not in own for name in own)


def _own_wrappers(part: Any) -> set[str]:
    """The `wrap_` hooks that a middleware defines. Unlike its other hooks, each works only sync or only async."""
    types = sys.modules.get("langchain.agents.middleware.types")
    if types is None or not isinstance(part, types.AgentMiddleware):
        return set()
    names = [name for name in dir(types.AgentMiddleware) if "wrap_" in name]
    return {name for name in names if getattr(type(part), name) is not getattr(types.AgentMiddleware, name)}


def needs_async(graph: Pregel) -> bool:
    return any(map(_async_only, _parts(graph)))


def needs_sync(graph: Pregel) -> bool:
    return any(
        not name.startswith("a") and f"a{name}" not in own for own in map(_own_wrappers, _parts(graph)) for name in own
    )


def _uses_store(part: Any) -> bool:
    if isinstance(part, ToolNode):
        return any(injected_state(part, name)[2] for name in part.tools_by_name)
    if not inspect.isfunction(part) or not is_users_file(part.__code__.co_filename):
        return False
    code = part.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return "store" in parameters or "get_store" in code.co_names or ("store" in code.co_names and len(parameters) > 0)


def needs_store(graph: Pregel) -> bool:
    return any(map(_uses_store, _parts(graph)))
