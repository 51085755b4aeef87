"""Refuses a misspelt name in `live`. Its tool would be replayed, which looks like a real call with the same result."""

import gc
import re
import shutil
from collections.abc import Callable, Iterator

from langchain_core.tools import BaseTool

from statereel.errors import unknown
from statereel.model.calls import Call, Effect, HttpCall, ModelCall, address_of, name_of
from statereel.model.graph import GraphInfo
from statereel.model.replays import is_older_recording
from statereel.model.run import Run

_HOST = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+)(:\d+)?")


def check_live_names(names: list[str], graph: GraphInfo, recordings: Callable[[], list[Run]]) -> None:
    known = dict.fromkeys(_tools_of(graph))
    if known.keys() >= set(names):
        return
    runs = recordings()
    known |= dict.fromkeys(name for run in runs for name in _called_in(run))
    # Without a recording of them, nothing says which hosts and programs the nodes use.
    takes_any = not runs or any(is_older_recording(run) or run.invocations[0].kind == "open" for run in runs)
    for name in names:
        if name in known or (takes_any and (_HOST.fullmatch(name) or shutil.which(name))) or _is_a_tool(name):
            continue
        raise unknown("tool, host or program", name, known)


def _tools_of(graph: GraphInfo) -> Iterator[str]:
    for node in graph.nodes:
        yield from node.tools
        yield from _tools_of(node.subgraph) if node.subgraph else ()


def _called_in(run: Run) -> Iterator[str]:
    calls: list[Call] = [call for task in run.all_tasks() for call in (*task.all_calls, *task.effects)]
    for call in (*calls, *(halt.miss.wanted for halt in run.halts if halt.miss)):
        if not isinstance(call, ModelCall):
            yield name_of(call)
        if isinstance(call, HttpCall):
            yield address_of(run.table, call)
        elif isinstance(call, Effect) and call.effect == "connection":
            yield call.detail


def _is_a_tool(name: str) -> bool:
    """A node may call a tool that its graph's description does not show."""
    return any(issubclass(type(item), BaseTool) and vars(item).get("name") == name for item in gc.get_objects())
