"""Checks that compare turns: whose thread it is, and what a caller or a subgraph forgets between them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from statereel.checks import fixes
from statereel.checks.check import Check, Namespace
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import change_to, is_chat, is_empty, join_names, node_path, parent_graph, shape_of
from statereel.model.json_text import brief
from statereel.model.records import Finding, Invocation, Severity, Snapshot
from statereel.model.run import Run
from statereel.model.values import Ref

_NAMES_A_PERSON = re.compile(r"(\w+_)?(user|customer|tenant|owner|account|member|patient)(_?(id|name|email))?", re.I)
_SET_FOR_EACH_CALL = re.compile(r"_|checkpoint|thread_id|run_id|request_id|langgraph_")


def _fields(run: Run, ref: Ref | None) -> dict[str, Any]:
    """Returns a dict's or an object's fields. Large values stay refs, since only their presence matters."""
    table = run.table
    if ref and table.kind(ref) == "dict":
        return {key: table.view(part) if table.is_scalar(part) else [part] for key, part in table.entries(ref).items()}
    view = table.view(ref) if ref and table.kind(ref) != "list" else None
    return view if isinstance(view, dict) else {}


def _people(run: Run, invocation: Invocation) -> dict[str, Any]:
    """Returns the values of an invocation that say who is calling."""
    given = _fields(run, invocation.input) | _fields(run, invocation.config) | _fields(run, invocation.context)
    settings = run.view(invocation.call_config)
    given |= settings.get("metadata") or {} if isinstance(settings, dict) else {}
    return {key: value for key, value in given.items() if _NAMES_A_PERSON.fullmatch(key) and type(value) in (str, int)}


class ThreadShared(Check):
    """Finds a thread whose turns came from different users."""

    def conclude(self, run: Run) -> Iterator[Finding]:
        turns = [item for item in run.invocations if item.kind in ("start", "turn", "open")]
        earlier: dict[str, Any] = {}
        for turn in turns if len(turns) > 1 else ():
            people = _people(run, turn)
            key = next(
                (key for key, value in people.items() if value and earlier.get(key) not in ("", None, value)), None
            )
            goes_on = not turn.is_from_nothing and 0 < turn.first < len(run.snapshots)
            if key and goes_on and (finding := _shared(run, run.snapshots[turn.first], key, earlier[key], people[key])):
                yield finding
                return
            earlier |= people


def _shared(run: Run, snapshot: Snapshot, key: str, old: Any, new: Any) -> Finding | None:
    table = run.table
    kept = (change for change in snapshot.changes if change.before and change.after and is_chat(table, change.before))
    change = next((item for item in kept if table.appended(item.before or "", item.after or "") is not None), None)
    if change is None:
        return None
    message = (
        f"{key} changed from {brief(old, 40)} to {brief(new, 40)} within one thread, and {change.field} still holds "
        "the earlier turns. Unless the thread is a group's, one user can read another's conversation."
    )
    fix = make_fix(
        f"Make {key} a part of the thread's id.",
        f'config = {{"configurable": {{"thread_id": f"{{{key}}}:{{thread_id}}"}}}}',
    )
    return Finding("thread-shared", "note", snapshot.index, change.field, None, message, fix, subject=key)


class SettingsForgotten(Check):
    """Finds a program that resumed a thread without the context or the config that it had started it with."""

    def conclude(self, run: Run) -> Iterator[Finding]:
        for before, after in pairwise(run.invocations):
            if after.kind not in ("resume", "continue") or not (after.watched and before.watched):
                continue
            has_failed = any(item.error and item.last >= after.first - 1 for item in run.unfinished_steps[1:][-1:])
            for what, old, new in (("context", before.context, after.context), ("config", before.config, after.config)):
                had, has = (_fields(run, ref) if old != new else {} for ref in (old, new))
                if lost := [
                    key for key in had if had[key] is not None and key not in has and not _SET_FOR_EACH_CALL.match(key)
                ]:
                    message = (
                        f"The thread was started with {join_names(lost)} in its {what}, and continued without. A "
                        f"checkpoint does not keep the {what}, so the nodes that ran after that did not get it."
                    )
                    given = "Command(resume=answer)" if after.kind == "resume" else "None"
                    code = f"graph.invoke({given}, config{', context=context' if before.context else ''})"
                    fix = make_fix(f"Pass the same {what} at every call.", code)
                    severity: Severity = "warning" if what == "context" or has_failed else "note"
                    yield Finding(
                        "settings-forgotten", severity, after.first - 1, None, None, message, fix, subject=what
                    )


@dataclass
class SubgraphForgets(Check):
    """Finds a subgraph's node that builds on a field's old value, when that field is empty at each of its calls."""

    first_writes: dict[int, dict[str, tuple[int, str] | None]] = field(default_factory=dict)
    """By namespace and field: the snapshot and node that read it empty and wrote it. None if it was written again."""
    earlier: dict[str, int] = field(default_factory=dict)
    """For each such field of a subgraph call that has ended, the invocation that it was in."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        graph = None if namespace.is_root or snapshot.source != "step" else run.graph_at(snapshot)
        if graph is None:
            return
        writes = self.first_writes.setdefault(namespace.first, {})
        for change in snapshot.changes:
            node = graph.find_node(change.writes[-1].node or "") if change.writes else None
            is_built_on = node and not node.is_library and not node.is_graph and change.field in node.reads.fields
            is_first = change.field not in writes and is_empty(change.before) and not is_empty(change.after)
            writes[change.field] = (snapshot.index, node.name) if node and is_built_on and is_first else None
        routed = {name for node in graph.nodes if node.router for name in node.router.fields}
        for name, write in writes.items() if not snapshot.next else ():
            key = "|".join([*snapshot.path, name])
            if write is None or name in routed:  # what a router reads may count the rounds of one call
                continue
            if self.earlier.setdefault(key, snapshot.invocation) != snapshot.invocation:
                yield _forgotten(run, snapshot, name, *write)

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        self.first_writes.pop(namespace.first, None)
        return ()


def _forgotten(run: Run, last: Snapshot, name: str, at: int, node: str) -> Finding:
    change, parent = change_to(run.snapshots[at], name), parent_graph(run, last)
    message = (
        f"{node_path(last, node)} read {name}, which it had written in an earlier turn, and found it empty. A "
        "subgraph starts from its input at each call."
    )
    shape = shape_of(run.table, change.after if change else None)
    declared = fixes.declaration(parent, name, fixes.type_of(shape), shape)
    fix = make_fix(
        f"Let {last.path[-1]} keep its own state on the thread. Or declare `{declared}` in the parent's state too.",
        "subgraph = builder.compile(checkpointer=True)",
    )
    return Finding("subgraph-forgets", "warning", at, name, node, message, fix)
