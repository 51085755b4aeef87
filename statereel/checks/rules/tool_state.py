"""Checks for tools that do not get the state which they need, and for errors raised by a ToolNode."""

import re
from collections.abc import Iterator

from statereel.checks.check import Check, Namespace, at_line
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import (
    before_step,
    entries_of,
    is_chat,
    join_names,
    message_writer,
    new_messages,
    node_info,
    node_path,
)
from statereel.model.calls import ToolRun
from statereel.model.graph import GraphInfo, NodeInfo
from statereel.model.messages import text_of
from statereel.model.model_calls import model_calls_in
from statereel.model.records import Failure, Finding, Snapshot, Task
from statereel.model.request_parts import RequestData, is_system, tool_name
from statereel.model.run import Run

_NOT_GIVEN = re.compile(r"\b(state|runtime|store|tool_call_id)(?:\n  Field required|'$)")
_NOT_A_TOOL = re.compile(r"Error: (\S+) is not a valid tool")
_LOOKED_BACK = 12


class StateNotInjected(Check):
    """Finds a tool whose state came from the model, was incomplete, or was not passed at all."""

    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        snapshot = run.snapshots[at] if task.tools else None
        graph = run.graph_at(snapshot) if snapshot else None
        node = graph.find_node(task.node) if graph else None
        if snapshot is None or graph is None or node is None:
            return
        for tool in task.tools:
            if tool.name in node.tools and tool.args and "state" in (entries_of(run.table, tool.args) or ()):
                given = run.table.view(tool.args)["state"]
                if isinstance(given, dict) and all(map(graph.find_field, given)):
                    message = (
                        f"{tool.name} got its state argument from the model, not from the graph: the parameter is "
                        "not marked as injected."
                    )
                    fix = make_fix("Mark the parameter as injected.", "state: Annotated[dict, InjectedState],")
                    yield Finding("state-not-injected", "warning", at, None, task.node, message, fix, subject=tool.name)
            elif not node.tools and not tool.within and (withheld := _withheld(run, snapshot, node, tool)):
                message = (
                    f"{node_path(snapshot, task.node)} called a ToolNode with part of the state, so {tool.name} cannot "
                    f"see {join_names(withheld)}."
                )
                fix = make_fix("Give it the whole state.", "return ToolNode(tools).invoke(state)")
                yield Finding("state-not-injected", "note", at, withheld[0], task.node, message, fix, subject=tool.name)
            elif not node.tools and tool.error and (missing := _NOT_GIVEN.search(tool.error.message)):
                message = (
                    f"{node_path(snapshot, task.node)} called {tool.name} without its {missing[1]}. Only a ToolNode "
                    "injects that; a tool that is called by hand gets just the model's arguments."
                )
                fix = make_fix("Let a ToolNode run the tools.", "return ToolNode(tools).invoke(state)")
                yield Finding("state-not-injected", "error", at, None, task.node, message, fix, subject=tool.name)


def _withheld(run: Run, snapshot: Snapshot, node: NodeInfo, tool: ToolRun) -> list[str]:
    """Returns the fields that had a value for the node, but were missing from the state that its tool got."""
    given = [keys for ref in tool.offered.values() if (keys := entries_of(run.table, ref)) and "messages" in keys]
    return [name for keys in given for name in node.receives if name not in keys and before_step(snapshot, name)]


class ToolNodeRefused(Check):
    """Explains two errors of a ToolNode: it found no messages, or a tool's Command had no ToolMessage."""

    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        snapshot = run.snapshots[at] if task.error else None
        graph = run.graph_at(snapshot) if snapshot else None
        node = graph.find_node(task.node) if graph else None
        if snapshot and graph and node and task.error and not node.subgraph:
            yield from _refusal(run, snapshot, graph, node, task, task.error)


def _refusal(
    run: Run, snapshot: Snapshot, graph: GraphInfo, node: NodeInfo, task: Task, error: Failure
) -> Iterator[Finding]:
    at, where = snapshot.index, node_path(snapshot, node.name)
    values = snapshot.state | dict(task.writes)
    chat = next((name for name, ref in values.items() if is_chat(run.table, ref)), None)
    if error.message.startswith(("No message found in input", "No messages found in input")) and chat != "messages":
        reader = where if node.tools else f"tools_condition after {where}"
        message = f"{reader} looks for a field named messages" + (f", but the history is in {chat}." if chat else ".")
        code = f'ToolNode(tools, messages_key="{chat or "history"}")'
        if not node.tools:
            code = f'lambda state: tools_condition(state, messages_key="{chat or "history"}")'
        fix = make_fix(
            "Tell both ToolNode and tools_condition the field's name.", f"{'node' if node.tools else 'router'} = {code}"
        )
        yield Finding("missing-field", "error", at, chat, node.name, message, fix)
    elif error.message.startswith("Expected to have a matching ToolMessage"):
        tool = next((tool for tool in task.tools if tool.wrote), None)
        message = (
            f"{tool.name if tool else 'A tool'} returned a Command with no result for its call, so {where} refused it."
        )
        fix = make_fix(
            "A tool's Command must include a ToolMessage for the call.",
            f'update["{chat or "messages"}"] = [ToolMessage(text, tool_call_id=tool_call_id)]',
        )
        yield Finding("update-refused", "error", at, chat, node.name, message, fix, subject=tool.name if tool else "")


class ToolNotThere(Check):
    """Finds a call that a ToolNode could not run, although the model had been offered that tool or told to use it."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        for change in snapshot.changes:
            if (
                not change.messages
                or snapshot.source != "step"
                or len(change.added) <= sum(len(task.all_calls) for task in snapshot.tasks)
            ):
                continue
            for _, message in new_messages(run.table, change):
                if message.get("status") == "error" and (missing := _NOT_A_TOOL.match(str(message["content"]))):
                    yield from _not_there(run, snapshot, missing[1], message_writer(run, change, message["id"]))


def _not_there(run: Run, snapshot: Snapshot, name: str, node: str | None) -> Iterator[Finding]:
    calls = model_calls_in(run, range(snapshot.index - 1, max(-1, snapshot.index - _LOOKED_BACK), -1))
    asking = next((found for found in calls if found.snapshot.task == snapshot.task), None)
    if asking is None:
        return
    request, asker = RequestData.of(run.table, asking.call), node_info(run, asking.snapshot, asking.node)
    if name in map(tool_name, request.tools):
        how = "was offered"
    elif any(name in text_of(message["content"]) for message in request.messages if is_system(message)):
        how = "was told by its system prompt to use"
    else:
        return  # the model made it up
    message = f"The model {how} {name} and called it, but {node_path(snapshot, node or 'tools')} has no such tool."
    code = f"tools = [*tools, {name}]" if name.isidentifier() else ""
    fix = make_fix(f"Give {name} to the ToolNode as well as to the model, or take it from both.", code).rstrip()
    finding = Finding("tool-missing", "warning", snapshot.index, None, node, message, fix, subject=name)
    yield at_line(finding, asker.code if asker else None)
