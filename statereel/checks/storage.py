"""What a real checkpointer would make of the state."""

from collections.abc import Iterator
from functools import partial
from operator import eq

from statereel.checks.reading import who, writer, writer_of
from statereel.model.records import Change, Finding, Snapshot
from statereel.model.run import Run
from statereel.model.sizes import field_sizes, in_bytes
from statereel.model.values import Ref, Values

_LARGE_BYTES = 1_000_000
_UNSAVED = """# Keep plain data in the state. Pass live objects as context, or leave the field unsaved.
{}: Annotated[Any, UntrackedValue]"""
_AS_CONTEXT = """# Send plain data, and pass live objects as context.
graph.invoke(input, context={"client": client})"""


def not_serializable(run: Run) -> Iterator[Finding]:
    table, seen = run.table, set[Ref]()
    if not any(node.flaw for node in table.nodes.values()):
        return
    for snapshot, place, ref, change, node in _saved_values(run):
        new = table.reachable([ref], seen)
        seen |= new
        if not any(table.nodes[part].flaw for part in new) or not (found := _flaw(table, ref)):
            continue
        (path, _, kind), culprit = found[0].rpartition(" "), table.view(found[1])
        node = writer_of(run, change, partial(eq, culprit)) if change else node
        message = f"{who(snapshot, node)} put a {kind} in {place}{path}, which would crash a real checkpointer."
        name, fix = (place, _UNSAVED.format(place)) if change else (None, _AS_CONTEXT)
        yield Finding("not-serializable", "warning", snapshot.index, name, node, message, fix)


def _saved_values(run: Run) -> Iterator[tuple[Snapshot, str, Ref, Change | None, str | None]]:
    """All that a checkpointer is given, with where it is and who put it there."""
    pending = run.pending()
    for snapshot in run.snapshots:
        saved = snapshot.checkpoint
        for change in snapshot.changes:
            if change.after and not (saved and change.field in saved.untracked):
                yield snapshot, change.field, change.after, change, None
        # LangGraph leaves untracked fields out of a Send too.
        for route in saved.routes if saved and not saved.untracked else ():
            node = None if snapshot.source == "input" else route.node
            yield from ((snapshot, "Send", ref, None, node) for _, ref in (*route.fixed, *route.routed))
        for task in pending.get(snapshot.index, ()):
            yield from ((snapshot, "interrupt.value", item.value, None, task.node) for item in task.interrupts)


def _flaw(table: Values, ref: Ref) -> tuple[str, Ref] | None:
    """The path to the part at fault with its type, and the leaf that holds it."""
    kind = table.kind(ref)
    if kind not in ("list", "dict"):
        return (flaw, ref) if ref in table.nodes and (flaw := table.nodes[ref].flaw) else None
    named = {f".{k}": v for k, v in table.entries(ref).items()} if kind == "dict" else None
    parts = named if named is not None else {f"[{i}]": item for i, item in enumerate(table.items(ref))}
    return next(((step + found[0], found[1]) for step, part in parts.items() if (found := _flaw(table, part))), None)


def large_field(run: Run) -> Iterator[Finding]:
    lane = run.lanes().get(None, [])
    sizes = field_sizes(run.table, lane)
    everything = sum(sum(series) for series in sizes.values())
    for name, series in sizes.items():
        if sum(series) > max(_LARGE_BYTES, everything / 2):
            snapshot = next(s for s, size in zip(lane, series, strict=True) if size >= max(series) / 10)
            change = next((change for change in snapshot.changes if change.field == name), None)
            message = (
                f"{name} reaches {in_bytes(max(series))}. A checkpointer that saves the whole state each step would "
                f"store {in_bytes(sum(series))} for it over {len(lane):,} snapshots, "
                f"{sum(series) / everything:.0%} of the total."
            )
            fix = (
                "# Keep the value in a store or a file and only its key in the state; trim a growing list.\n"
                f'runtime.store.put(("{name}",), key, {{"value": value}})\nreturn {{"{name}": key}}'
            )
            yield Finding("large-field", "note", snapshot.index, name, writer(change), message, fix)
