"""What a real checkpointer would make of the state."""

from collections.abc import Iterator

from statereel.checks.reading import who, writer
from statereel.model.records import Finding
from statereel.model.run import Run
from statereel.model.sizes import field_sizes, in_bytes
from statereel.model.values import Ref, Values

_LARGE_BYTES = 1_000_000


def not_serializable(run: Run) -> Iterator[Finding]:
    table = run.table
    if not any(node.flaw for node in table.nodes.values()):
        return
    seen: set[Ref] = set()
    for snapshot in run.snapshots:
        untracked = snapshot.checkpoint.untracked if snapshot.checkpoint else []
        for change in snapshot.changes:
            if not change.after or change.field in untracked:
                continue
            new = table.reachable([change.after], seen)
            seen |= new
            if any(table.nodes[ref].flaw for ref in new) and (flaw := _flaw(table, change.after)):
                path, _, kind = flaw.rpartition(" ")
                message = (
                    f"{who(snapshot, writer(change))} put a {kind} in {change.field}{path}, which would crash a "
                    "real checkpointer."
                )
                fix = (
                    "# Keep plain data in the state. Pass live objects as context, or leave the field unsaved.\n"
                    f"{change.field}: Annotated[Any, UntrackedValue]"
                )
                yield Finding("not-serializable", "warning", snapshot.index, change.field, writer(change), message, fix)


def _flaw(table: Values, ref: Ref) -> str | None:
    kind = table.kind(ref)
    if kind not in ("list", "dict"):
        return table.nodes[ref].flaw if ref in table.nodes else None
    named = {f".{k}": v for k, v in table.entries(ref).items()} if kind == "dict" else None
    parts = named if named is not None else {f"[{i}]": item for i, item in enumerate(table.items(ref))}
    return next((step + flaw for step, part in parts.items() if (flaw := _flaw(table, part))), None)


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
