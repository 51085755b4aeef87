"""Rebuilds what LangGraph needs to continue from a snapshot, and refuses a snapshot for which that cannot be done.

A rebuilt checkpoint keeps its recorded id. Task ids, namespaces and interrupt ids derive from that id, so they come out
the same too.

State, routes and task ids mean the same on all supported versions of LangGraph, so a run from other versions can
usually be continued. The exceptions are refused here, since LangGraph would fail obscurely or silently drop data.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langgraph.cache.base import FullKey, Namespace
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.base import Checkpoint, CheckpointTuple
from langgraph.pregel import Pregel

from statereel.codec.serialization import NotRestorable, deserialize
from statereel.compat import serde
from statereel.compat.channels import Bookkeeping, make_checkpoint
from statereel.compat.names import NO_WRITE, RESUME, SENDS, saved_place
from statereel.compat.nodes import knows_interrupt, takes_payload, takes_send_timeout
from statereel.compat.selfcheck import versions
from statereel.compat.subgraphs import graph_at
from statereel.compat.versions import HAS_OVERWRITE
from statereel.errors import Refused
from statereel.model.continuation import RunPolicy
from statereel.model.records import Control, PendingTasks, Snapshot, calls_in
from statereel.model.run import Position, Run, checkpoint_of
from statereel.model.values import Ref, Values

_LIBRARIES = ("langgraph", "langgraph-prebuilt", "langchain", "langchain-core")
_BEFORE_VERSIONS_WERE_KEPT = "1.3"


def restore_value(table: Values, name: str, ref: Ref) -> Any:
    """Deserializes a value. If it could not be saved, the refusal calls it `name`."""
    try:
        return deserialize(table, ref)
    except NotRestorable as lost:
        raise Refused(
            f"{name} holds a {lost} that could not be saved, so the graph cannot continue from here. "
            "Set the field to something else, or start a new run."
        ) from None


def restore_control(table: Values, control: Control) -> Bookkeeping:
    """Returns a checkpoint's trigger channels, channel versions and seen versions."""
    channels = {key: restore_value(table, "A Send payload", ref) for key, ref in control.channels.items()}
    return Bookkeeping(channels, table.view(control.versions), table.view(control.seen))


def restore_state(snapshot: Snapshot, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """Returns the snapshot's state by channel key, leaving out the fields in `without`."""
    saved = checkpoint_of(snapshot)
    return {
        saved.keys.get(name, name): restore_value(snapshot.table, f"The field {name}", ref)
        for name, ref in snapshot.state.items()
        if name not in saved.untracked and name not in without
    }


def checkpoint_with(snapshot: Snapshot, values: dict[str, Any]) -> Checkpoint:
    """Returns the snapshot's LangGraph checkpoint, with `values` as its state."""
    saved = checkpoint_of(snapshot)
    return make_checkpoint(saved.id, dict(values), restore_control(snapshot.table, saved.control))


def restore_checkpoint(snapshot: Snapshot) -> Checkpoint:
    """Returns the snapshot as a LangGraph checkpoint."""
    return checkpoint_with(snapshot, restore_state(snapshot))


def check_restorable(position: Position) -> None:
    """Refuses, before the graph starts, a position that holds a value which cannot be deserialized."""
    for snapshot in position.latest.values():
        saved = checkpoint_of(snapshot)
        if position.is_current(saved.parents) and not saved.restarts:
            restore_checkpoint(snapshot)


def checkpoint_at(position: Position, ns: str, pending: list[tuple[str, str, Any]] | None) -> CheckpointTuple | None:
    """Returns what a checkpointer would for this namespace. If `pending` is None, the recorded writes are used."""
    snapshot = position.latest.get(ns)
    if snapshot is None:
        return None
    saved = checkpoint_of(snapshot)
    if pending is None:
        step = position.pending.get(snapshot.index)
        pending = [(task, key, deserialize(snapshot.table, ref)) for task, key, ref in (step.saved if step else [])]
    if not pending and any(task.interrupts for task in position.earlier_tasks.values()):
        # LangGraph looks for an answer by id only in a graph with pending writes, and a saver may have lost them all.
        pending = [NO_WRITE]
    return CheckpointTuple(
        config=saved_place(ns, saved.id),
        checkpoint=restore_checkpoint(snapshot),
        metadata={"source": "loop", "step": snapshot.step, "parents": saved.parents},
        pending_writes=pending,
    )


def latest_snapshots(run: Run, at: int) -> list[Snapshot]:
    """Returns the newest snapshot, up to `at`, of the graph and of each subgraph call that continuing could enter.

    A long run has few of those, and only they are read.
    """
    newest = {item.task: index for index, item in enumerate(run.outline[: at + 1])}
    since = _step_began(run, newest[None]) if None in newest and len(newest) > 1 else 0
    return [run.snapshots[index] for task, index in newest.items() if index >= since or outlasts_its_step(task)]


def _step_began(run: Run, index: int) -> int:
    """Returns the first snapshot with the same checkpoint id. An edit keeps that id, and so the open subgraph calls."""
    checkpoint = run.snapshots[index].checkpoint
    for earlier in reversed(run.indexes_in(None, end=index)):
        other = run.snapshots[earlier].checkpoint
        if checkpoint is None or other is None or other.id != checkpoint.id:
            break
        index = earlier
    return index


def outlasts_its_step(task: str | None) -> bool:
    """Returns whether a later step may enter this namespace again, as with a subgraph that has its own checkpointer."""
    return not task or not calls_in(task)[-1][1]


class _RestoredCache(InMemoryCache[Any]):
    """The graph's own node cache plus the recorded entries, which are never written to the real cache."""

    def __init__(self, own: InMemoryCache[Any], entries: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        super().__init__(serde=own.serde)
        super().set(entries)
        self._own = own

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        return super().get(keys) | self._own.get(keys)

    def set(self, keys: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        self._own.set(keys)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        super().clear(namespaces)
        self._own.clear(namespaces)


def cache_after(run: Run, own: Any) -> Any:
    """Returns the node cache to continue with.

    An InMemoryCache is in no checkpoint and ends with its process, so its recorded entries are brought back. Any other
    cache is returned as it is.
    """
    if type(own) is not InMemoryCache:
        return own
    entries: dict[FullKey, tuple[Any, int | None]] = {}
    for snapshot in (run.snapshots[index] for index, item in enumerate(run.outline) if item.has_cache_entries):
        for entry in (task.cache_entry for task in snapshot.tasks if task.cache_entry):
            with suppress(NotRestorable):  # LangGraph could not have cached it either
                writes = [(key, deserialize(snapshot.table, ref)) for key, ref in entry.writes]
                entries[tuple(entry.namespace), entry.key] = writes, entry.ttl
    return _RestoredCache(own, entries) if entries else own


# Runs that were made on other library versions


def check_can_edit(run: Run, policy: RunPolicy, snapshot: Snapshot, graph: Pregel) -> None:
    """Refuses an edit that the installed library versions cannot apply.

    `graph` is the graph or subgraph that the snapshot belongs to. Pending Sends are not checked, since an edit calls
    the routers again.
    """
    if difference := _difference(run, policy):
        _refuse(difference, [*_unknown_nodes(snapshot, graph), *_unknown_classes(run.table, _refs(snapshot))])


def check_can_continue(
    run: Run, policy: RunPolicy, position: Position, root: Pregel, *, runs_next: bool, answers: bool
) -> None:
    """Refuses to continue where the installed library versions would fail or lose data.

    `runs_next` is False for a new turn, which drops what was next. `answers` is True when resuming an interrupt.
    """
    difference = _difference(run, policy)
    if difference is None:
        return
    snapshots = [item for item in position.latest.values() if position.is_current(checkpoint_of(item).parents)]
    steps = list(position.pending.values())
    refs = [ref for snapshot in snapshots for ref in _refs(snapshot)]
    reasons = list(_unknown_classes(run.table, refs))
    if runs_next:
        for snapshot in snapshots:
            if isinstance(graph := graph_at(root, snapshot.path), Pregel):
                reasons += [*_unknown_nodes(snapshot, graph), *_foreign_sends(snapshot, graph)]
        reasons += [reason for step in steps for reason in _foreign_writes(run.table, step)]
    if answers:
        reasons += [reason for step in steps for reason in _unknown_questions(run.snapshots[step.at], step)]
    _refuse(difference, reasons)


def _difference(run: Run, policy: RunPolicy) -> str | None:
    """Returns a sentence that names both versions, if any part of the run was made on other library versions."""
    if policy.is_opened:
        return None  # a database or a message file does not say what made it
    here = versions()
    now = f"LangGraph {here.get('langgraph')}"
    for invocation in reversed(run.invocations):
        there = invocation.versions
        if not there and not here.get("langgraph", "").startswith(f"{_BEFORE_VERSIONS_WERE_KEPT}."):
            return f"This run was made on LangGraph {_BEFORE_VERSIONS_WERE_KEPT}, and this is {now}"
        name = next((name for name in _LIBRARIES if there and there.get(name) != here.get(name)), None)
        if name == "langgraph":
            return f"This run was made on LangGraph {there.get(name)}, and this is {now}"
        if name:
            return (
                f"This run was made on LangGraph {there.get('langgraph')} with {name} {there.get(name, 'missing')}, "
                f"and this is {now} with {name} {here.get(name, 'missing')}"
            )
    return None


def _refuse(difference: str, reasons: list[str]) -> None:
    if reasons:
        raise Refused(
            f"{difference}, where {reasons[0]}. Or start a new run, or name an interpreter that has the run's "
            "versions with --python PATH."
        )


def _refs(snapshot: Snapshot) -> list[Ref]:
    return [*snapshot.state.values(), *checkpoint_of(snapshot).control.channels.values()]


def _unknown_nodes(snapshot: Snapshot, graph: Pregel) -> Iterator[str]:
    for node in snapshot.next:
        if node not in graph.nodes:
            yield f"{node!r} is next but the graph has no such node. Use the graph that made this run"


def _unknown_classes(table: Values, refs: list[Ref]) -> Iterator[str]:
    for ref in table.reachable(refs):
        node = table.nodes[ref]
        if node.kind == "dict" and node.type == "Send" and "timeout" in table.entries(ref) and not takes_send_timeout():
            yield "a Send cannot have a timeout. Continue from a snapshot before that Send"
        kind, _, data = (table.blob(ref) or b"").partition(b":")
        # Looking a class up imports its module, which data from a file may not cause.
        if kind == b"msgpack" and table.classes is None and (name := serde.missing_library_class(data)):
            yield f"the class {name} does not exist. Continue from a snapshot that holds none"


def _foreign_sends(snapshot: Snapshot, graph: Pregel) -> Iterator[str]:
    sends = checkpoint_of(snapshot).control.channels.get(SENDS)
    for send in snapshot.table.view(sends) if sends else []:
        node = graph.nodes.get(send["node"])
        if node and not takes_payload(node.bound, send["arg"]):
            yield (
                f"{send['node']!r} takes its tool calls in another form. Edit snapshot {snapshot.index}, which sends "
                "them again, or continue from the one before it"
            )


def _foreign_writes(table: Values, step: PendingTasks) -> Iterator[str]:
    for _, channel, ref in step.saved:
        if table.type(ref) == "Overwrite" and not HAS_OVERWRITE:
            yield f"there is no Overwrite, and one waits to be written to {channel}. Continue from an earlier snapshot"
        yield from _unknown_classes(table, [ref])


def _unknown_questions(snapshot: Snapshot, step: PendingTasks) -> Iterator[str]:
    answered_before = {task_id for task_id, channel, _ in step.saved if channel == RESUME}
    for task in step.tasks:
        namespace = "|".join(filter(None, [snapshot.task, f"{task.node}:{task.id}"]))
        if task.id in answered_before and not all(knows_interrupt(item.id, namespace) for item in task.interrupts):
            yield (
                f"the question of {task.node!r} has another id, so an answer would be lost. "
                "Continue without an answer, and answer when it asks again"
            )
