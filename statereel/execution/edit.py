"""Applies or previews an edit of the state, or of the long-term store that statereel supplies.

An edit of the state is a write: it goes through the field's real reducer. Every edit becomes a snapshot of its own.
"""

import time
from dataclasses import dataclass, replace
from typing import Any

from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore, InvalidNamespaceError, PutOp
from langgraph.store.memory import InMemoryStore

from statereel.codec.encoder import Encoder
from statereel.compat.channels import Channels, make_checkpoint
from statereel.compat.names import INTERRUPT, RESUME, RETURN
from statereel.errors import Refused
from statereel.execution.attach_graph import fit_to_graph
from statereel.execution.call_settings import as_served, invocation_with
from statereel.execution.edit_routing import EditRouter, Routing
from statereel.execution.edit_updates import update_for
from statereel.execution.restore import check_can_edit, checkpoint_with, restore_state, restore_value
from statereel.execution.session import PreviewCache, RestoredState, Session, StartingPoint
from statereel.loading.default_store import SuppliedStore, leave_for_next_run
from statereel.loading.describe import describe, describe_graph
from statereel.loading.load import LoadedGraph, load
from statereel.model.changes import changes_between
from statereel.model.continuation import RunPolicy, was_traced
from statereel.model.long_term_store import place_name, writes
from statereel.model.records import (
    Change,
    EditNote,
    Invocation,
    Outcome,
    Snapshot,
    Status,
    StoreAccess,
    Target,
    UnfinishedStep,
    Write,
    to_data,
)
from statereel.model.requests import ApplyEdit, Edit
from statereel.model.run import Run, checkpoint_of
from statereel.model.run_names import difference_name, edit_name, short
from statereel.model.values import Ref, Values
from statereel.recording.live_state import all_faults, encode_state, record_control
from statereel.replay.outside_steps import NotRepeated, nothing_repeated

_NOTHING_ELSE = "This edit is to the store. The state, and what is next, stay as they were."


_KEPT_AFTER_EDIT = (INTERRUPT, RESUME, RETURN)


@dataclass
class _ItemEdit:
    """A put or a delete in the store that statereel supplies."""

    note: EditNote
    name: str
    """The name of the branch, if the edit starts one."""
    store: SuppliedStore
    """The store after the edit."""


@dataclass
class _Edited:
    """An edit that has been worked out but not stored."""

    point: StartingPoint
    snapshot: Snapshot
    unfinished: UnfinishedStep | None
    attachment: Invocation | None
    item: _ItemEdit | None = None


def preview_edit(session: Session, request: ApplyEdit) -> Snapshot:
    """Returns the snapshot that the edit would make. Nothing is stored."""
    return _edit(session, request).snapshot


def prepare_preview(cache: PreviewCache, run: Run) -> None:
    """Restores the run's last state before any preview asks for it, which takes a while for a long chat.

    Viewing a run must import nothing, so a state with more than JSON and messages is left alone.
    """
    snapshot, table = run.at(None), run.table
    if run.invocations[0].foreign or (cache.restored and cache.restored.snapshot is snapshot):
        return
    if any(_names_a_class(table, ref) for ref in table.reachable(snapshot.state.values())):
        return
    values, encoder, keys = restore_state(snapshot), Encoder(table), checkpoint_of(snapshot).keys
    names = {keys.get(name, name): name for name in snapshot.state}
    state = {names[key]: encoder.put(value, names[key], snapshot.task or "") for key, value in values.items()}
    cache.restored = RestoredState(snapshot, (), values, encoder, state)


def _names_a_class(table: Values, ref: Ref) -> bool:
    return table.blob(ref) is not None or (table.kind(ref) == "dict" and bool(table.module(ref)))


def apply_edit(session: Session, request: ApplyEdit) -> Run:
    """Stores the edit, and returns the run that got it: a new branch unless the cursor was at the run's end."""
    edited = _edit(session, request)
    store, snapshot, old = session.store, edited.snapshot, edited.point.run
    assert snapshot.edit is not None
    with store.writing(old):
        at = snapshot.index - 1
        name = edited.item.name if edited.item else edit_name(snapshot)
        run = store.claim(old, at, request.guide or name)
        if edited.attachment:
            store.add_record(run, edited.attachment)
        snapshot.invocation = len(run.invocations) - 1
        store.add_snapshot(run, snapshot)
        if edited.unfinished:
            store.add_record(run, edited.unfinished)
        status: Status = "paused" if snapshot.next or snapshot.path else "done"
        output = run.outcome.output if run is old else None
        store.set_outcome(run, Outcome(status, output, None, edited.unfinished.interrupts if edited.unfinished else []))
    if edited.item and edited.point.policy.keeps_supplied_store:
        leave_for_next_run(edited.point.definition, edited.item.store)
    return run


def _edit(session: Session, request: ApplyEdit) -> _Edited:
    return _edit_store(session, request) if request.edit.is_to_store else _edit_state(session, request)


def _edit_store(session: Session, request: ApplyEdit) -> _Edited:
    """Works out an edit of the store. No channel is written and no router is called, so what is next stays the same."""
    _check_item(session.store.load(request.cursor.run), request.edit)
    point = session.starting_point(request.cursor, request.options, runs_nodes=False)
    run, old, encoder = point.run, point.snapshot, Encoder(point.run.table)
    checkpoint_of(old)  # refuses one that was kept for viewing only
    _check_no_handoff(old)
    with load(point.definition, as_served(point.settings, point.definition.target)) as loaded:
        item = _edit_item(run, loaded.store, request.edit, encoder, point.policy)
        fit_to_graph(
            run, [old], loaded, as_served(point.settings, point.definition.target, loaded.graph.context_schema)
        )
        attachment = _attachment(point, loaded, encoder, is_named=bool(request.cursor.target or session.graph))
    note, at = replace(item.note, guide=request.guide), old.index + 1
    snapshot = replace(
        old, index=at, source="edit", nodes=[], changes=[], tasks=[], rejected={}, readings={}, edit=note
    )
    if unfinished := run.question_at(old.index) or run.unfinished_step_at(old.index):
        steps = [replace(step, at=at, carried=True) if step.at == old.index else step for step in unfinished.steps]
        unfinished = UnfinishedStep(at, steps, unfinished.interrupts)
    return _Edited(point, snapshot.bind(run.table), unfinished, attachment, item)


def _check_item(run: Run, edit: Edit) -> None:
    """Refuses a store edit for the faults that can be found without loading the graph."""
    if was_traced(run):
        raise Refused(
            "This run's store is the recorded program's, and statereel never writes to it. Change the item in the "
            "program, or edit the state instead."
        )
    try:
        InMemoryStore().put(tuple(edit.namespace), "key", {})
    except InvalidNamespaceError as error:
        raise Refused(
            f"LangGraph does not allow this namespace. {str(error).rstrip('.')}. Use one like users/ada."
        ) from None
    if not isinstance(edit.key, str) or not edit.key.strip():
        raise Refused("The item needs a key. Give it a name as text, such as diet.")
    if edit.op == "put" and not isinstance(edit.value, dict):
        raise Refused('The value of an item must be a JSON object. Wrap it in one, as in {"text": "…"}.')


def _edit_item(run: Run, store: BaseStore | None, edit: Edit, encoder: Encoder, policy: RunPolicy) -> _ItemEdit:
    """Works out a put or a delete. Nothing is written to `store` itself, since that might call its embedding model."""
    if store is None:
        raise Refused("This graph uses no store, so nothing would read the item. Edit the state instead.")
    if not isinstance(store, SuppliedStore):
        raise Refused(
            "This graph has a store of its own, and an edit never writes to it. Compile the graph without one, or "
            "make the target a function with a `store` parameter: statereel then supplies a store that you can edit."
        )
    place = tuple(edit.namespace), edit.key
    old = next((item for item in store.items() if (item.namespace, item.key) == place), None)
    if edit.op == "delete" and old is None and not policy.is_whole_replay:
        raise Refused(f"The store has no item {place_name(place)} at this snapshot. Check the namespace and the key.")
    put = PutOp(*place, value=edit.value if edit.op == "put" else None, index=old.index if old else None)
    access = StoreAccess(
        op="put" if edit.op == "put" else "delete",
        namespace="/".join(put.namespace),
        key=put.key,
        value=None if put.value is None else encoder.put(put.value, "store"),
        labels=list(put.namespace),
        index=put.index,
        # The run may have been recorded by a clock that was ahead of this one.
        order=max([time.time_ns(), *(use.access.order + 1 for use in writes(run))]),
    )
    if put.value is None:
        summary, name = f"deleted {place_name(place)} from the store", f"− {short(put.key)}"
    elif old is None:
        summary, name = f"added {place_name(place)} to the store", f"+ {short(put.key)}"
    else:
        difference = difference_name(run.view(encoder.put(old.value, "store")), run.view(access.value))
        summary, name = f"changed {place_name(place)} in the store", f"{short(put.key)} {difference}".strip()
    note = EditNote("store", summary, update={}, routing=_NOTHING_ELSE, store=access)
    return _ItemEdit(note, name=f"store: {name}", store=SuppliedStore([*store.items(), put]))


def _edit_state(session: Session, request: ApplyEdit) -> _Edited:
    """Works out an edit of the state: writes it through the reducers, then asks the routers what is next."""
    point = session.starting_point(request.cursor, request.options, runs_nodes=False)
    run, old = point.run, point.snapshot
    _check_editable(old)
    ns = old.task or ""
    with load(point.definition, as_served(point.settings, point.definition.target)) as loaded:
        served = as_served(point.settings, point.definition.target, loaded.graph.context_schema)
        fit_to_graph(run, [old], loaded, served)
        graph, saved = _subgraph_at(loaded.graph, old.path), checkpoint_of(old)
        check_can_edit(run, point.policy, old, graph)
        lost = _overwritten(old, request.edit)
        channels, restored = _restore(graph, old, lost, session.preview_cache)
        encoder = restored.encoder
        # Compare with the restored values: deserializing may reorder keys or fill in a default, which is no edit.
        before = old.state | restored.state | {name: old.state[name] for name in lost}
        version = restore_value(run.table, "The message", request.edit.version) if request.edit.version else None
        update = update_for(request.edit, channels, describe_graph(graph), version)
        writes = {name: [Write(None, encoder.put(value, "write"))] for name, value in update.items()}
        _apply(graph, channels, update, loaded.target)
        state = encode_state(encoder, channels, ns)
        routing = EditRouter(loaded, graph, served, encoder).after_edit(channels, old, saved, list(update))
        upcoming = Channels.restore(graph, make_checkpoint(saved.id, _keyed(channels), routing.bookkeeping)).next()
        attachment = _attachment(point, loaded, encoder, is_named=bool(request.cursor.target or session.graph))
    changes = changes_between(run.table, before, state, writes, channels.reducer)
    unfinished = _carry_unfinished(run, old, routing, upcoming)
    label, summary = _summary(changes, request.edit)
    note = EditNote(label, summary, {name: made[0].value for name, made in writes.items()}, guide=request.guide)
    note.routing = routing.note
    invalid = {name: fault["msg"] for name, fault in all_faults(channels).items()}
    # update_state loses an interrupt and finished @task results, and raises on state that is not valid.
    # It is still the only way to rebuild a Send, so it is named when the routes have changed.
    keeps_pause = unfinished and unfinished.interrupts and routing.routes == saved.routes
    if not keeps_pause and not run.invalid_at(old) and not invalid:
        note.as_node, note.goto = routing.as_node, routing.goto
    control = record_control(encoder, routing.bookkeeping, ns, channels)
    snapshot = replace(
        old,
        index=old.index + 1,
        source="edit",
        state=state,
        nodes=[],
        next=upcoming,
        changes=changes,
        tasks=[],
        invalid=invalid,
        rejected={},
        readings={},
        edit=note,
        checkpoint=replace(saved, control=control, routes=routing.routes),
    )
    return _Edited(point, snapshot.bind(run.table), unfinished, attachment)


def _subgraph_at(graph: Pregel, path: list[str]) -> Pregel:
    for name in path:
        inner = graph.nodes[name].subgraphs if name in graph.nodes else []
        if not inner or not isinstance(inner[0], Pregel):
            raise Refused(
                f"The subgraph in {name!r} is chosen while the node runs, so an edit cannot reach its reducers. "
                "Edit a snapshot of the graph around it instead."
            )
        graph = inner[0]
    return graph


def _restore(
    graph: Pregel, snapshot: Snapshot, without: tuple[str, ...], preview_cache: PreviewCache | None
) -> tuple[Channels, RestoredState]:
    """Restores the snapshot's channels. The last preview's values are reused if nothing has changed them since."""
    ns, last = snapshot.task or "", preview_cache.restored if preview_cache else None
    if last and last.snapshot is snapshot and last.without == without:
        channels = Channels.restore(graph, checkpoint_with(snapshot, last.values))
        if encode_state(last.encoder, channels, ns) == last.state:
            return channels, last
    values, encoder = restore_state(snapshot, without), Encoder(snapshot.table)
    channels = Channels.restore(graph, checkpoint_with(snapshot, values))
    restored = RestoredState(snapshot, without, values, encoder, state=encode_state(encoder, channels, ns))
    if preview_cache:
        preview_cache.restored = restored
    return channels, restored


def _check_editable(snapshot: Snapshot) -> None:
    where = " › ".join(snapshot.path)
    if checkpoint_of(snapshot).restarts:
        raise Refused(
            f"The graph in {where} keeps no checkpoints in this run, so continuing restarts it and would ignore "
            "the edit. Edit a snapshot of the graph around it instead."
        )
    _check_no_handoff(snapshot)


def _check_no_handoff(snapshot: Snapshot) -> None:
    if snapshot.handoff:
        raise Refused(
            f"This step ended {' › '.join(snapshot.path)} with a command for the graph around it, so nothing reads "
            "this state again. Edit the snapshot before this one, or the next one of that graph."
        )


def _overwritten(snapshot: Snapshot, edit: Edit) -> tuple[str, ...]:
    """Returns the fields that the edit sets and whose old value cannot be deserialized."""
    table, names = snapshot.table, edit.value if edit.op == "update" and isinstance(edit.value, dict) else ()
    refs = {name: table.reachable([snapshot.state[name]]) for name in names if name in snapshot.state}
    return tuple(name for name, parts in refs.items() if any(table.nodes[ref].is_lost for ref in parts))


def _apply(graph: Any, channels: Channels, update: dict[str, Any], target: Target | None) -> None:
    for name, value in update.items():
        try:
            with nothing_repeated(target):
                channels.apply(graph, [("", [], [(channels.key_of(name), value)])])
        except NotRepeated as what:
            raise Refused(
                f"The reducer of {name} cannot be called: {what}. To allow that, name it under `live` in "
                "[tool.statereel.replay] of pyproject.toml."
            ) from None
        except Exception as error:
            raise Refused(
                f"The reducer of {name}, {channels.reducer(name)}, rejects this write. "
                f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}\n"
                "Write the kind of value that a node would return for this field."
            ) from error


def _keyed(channels: Channels) -> dict[str, Any]:
    return {channels.key_of(name): value for name, value in channels.values().items()}


def _attachment(point: StartingPoint, loaded: LoadedGraph, encoder: Encoder, is_named: bool) -> Invocation | None:
    """Returns a record of this edit's graph and settings if they are new, so that the next action can reuse them."""
    run, snapshot, settings = point.run, point.snapshot, point.settings
    inherited = run.invocations[-1 if run.is_last(snapshot) else snapshot.invocation]
    info = run.invocation_at(snapshot).info
    if is_named:
        info = run.table.add_json(to_data(describe(point.definition, loaded)))
    attachment = invocation_with(
        settings, encoder, kind="attach", first=snapshot.index + 1, info=info, target=point.definition.target
    )
    for name in ("context", "config", "call_config"):
        # They look the same, but only the earlier record marks a placeholder as an object that was not saved.
        if run.view(getattr(attachment, name)) == run.view(earlier := getattr(run.invocation_at(snapshot), name)):
            setattr(attachment, name, earlier)

    def settings_of(item: Invocation) -> tuple[Any, ...]:
        return (
            item.info,
            item.target,
            run.view(item.context) or {},
            run.view(item.config),
            item.endpoint,
            item.request_changes,
        )

    # After a traced call, the record is always added: it marks where the user took over from the program.
    return None if settings_of(attachment) == settings_of(inherited) and not inherited.watched else attachment


def _carry_unfinished(run: Run, old: Snapshot, routing: Routing, upcoming: list[str]) -> UnfinishedStep | None:
    """Carries an unfinished step past the edit: the same interrupts wait, and finished `@task` results are kept."""
    unfinished = run.question_at(old.index) or run.unfinished_step_at(old.index)
    if unfinished is None:
        return None
    if upcoming != old.next:  # other nodes run now, so this graph's own unfinished step is void
        others = [step for step in unfinished.steps if step.at != old.index]
        void = {
            item.id
            for step in unfinished.steps
            if step.at == old.index
            for task in step.tasks
            for item in task.interrupts
        }
        return UnfinishedStep(old.index + 1, others, [item for item in unfinished.interrupts if item.id not in void])
    same_sends = routing.routes == checkpoint_of(old).routes
    steps = []
    for step in unfinished.steps:
        if step.at == old.index:
            # After a failure the whole step runs again on the edited state, as it does after update_state.
            keep_all = same_sends and unfinished.error is None
            saved = [write for write in step.saved if keep_all or write[1] in _KEPT_AFTER_EDIT]
            step = replace(step, at=old.index + 1, saved=saved, carried=True)
        steps.append(step)
    return UnfinishedStep(old.index + 1, steps, unfinished.interrupts)


def _summary(changes: list[Change], edit: Edit) -> tuple[str, str]:
    """Returns a label for the timeline and a phrase for the header, from what the reducer really did."""
    written = [change for change in changes if change.writes]
    chat = next((change for change in written if change.messages), None)
    if chat is None or edit.op == "rewrite":
        names = ", ".join(change.field for change in written)
        return ("rewrite", f"rewrote {names}") if edit.op == "rewrite" else ("set", f"set {names}")
    done = [
        ("append", "appended", chat.added),
        ("replace", "replaced", chat.replaced),
        ("remove", "removed", chat.removed),
    ]
    done = [item for item in done if item[2]]
    if not done:
        return "edit", f"wrote to {chat.field}"
    phrases = [f"{verb} {'a message' if len(ids) == 1 else f'{len(ids)} messages'}" for _, verb, ids in done]
    return done[0][0] if len(done) == 1 else "edit", " and ".join(phrases)
