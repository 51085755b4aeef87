"""Checks for state that a real checkpointer could not save, or that would take too much space."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import eq

from statereel.checks import fixes
from statereel.checks.check import Check, Namespace
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import last_writer, unfinished_tasks, who, writer_of
from statereel.model.records import Change, Finding, Snapshot
from statereel.model.run import Run, growth, in_bytes
from statereel.model.values import Ref, Values

_LARGE_BYTES = 1_000_000
_LARGE_TOTAL = 20_000_000
_KEPT_MESSAGES = 20
_WALKED = 500
_PATH_STEP = re.compile(r"\.([^.\[]+)|\[(\d+)\]")
# Types that only need converting to plain data. Any other type is assumed to be a live object, such as a connection.
_AS_DATA = {
    r"float\d+": "float(value)",
    r"u?int\d+": "int(value)",
    r"bool_?": "bool(value)",
    r"ndarray|Series|Tensor": "value.tolist()",
    r"DataFrame": 'value.to_dict("records")',
    r"range|dict_keys|dict_values|dict_items|map|filter|zip|generator": "list(value)",
    r"int": "str(value)",
}


@dataclass
class NotSerializable(Check):
    """Finds values that a checkpointer cannot serialize.

    Each is reported where it first appears. That may be in an interrupt, so the findings wait for `conclude`.
    """

    first_at: dict[Ref, int] = field(default_factory=dict)
    """For each value that cannot be serialized, the first snapshot that held it."""
    suspects: list[tuple[Finding, list[Ref]]] = field(default_factory=list)
    """Possible findings, each with the values that were new at its snapshot."""
    walked: dict[Ref, None] = field(default_factory=dict)
    """The values that were searched most recently, oldest first, so that they are not searched again."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        for place, ref, change, node in _saved_values(snapshot):
            new = [part for part in self._flawed_parts(run.table, ref) if part not in self.first_at]
            if new:
                self.first_at |= dict.fromkeys(new, snapshot.index)
                if finding := _unsaveable(run, snapshot, place, ref, change, node):
                    self.suspects.append((finding, new))
        return ()

    def _flawed_parts(self, table: Values, ref: Ref) -> list[Ref]:
        if not ref.startswith("#"):
            return []
        flawed, parts, met = [], [ref], {ref}
        for part in parts:
            if part in self.walked or (node := table.nodes.get(part)) is None:
                continue
            if node.flaw:
                flawed.append(part)
            for child in table.children(part):
                if child not in met and child.startswith("#"):
                    met.add(child)
                    parts.append(child)
        # The outermost parts are added last so that they stay longest, because the next value is built on them.
        for part in reversed(parts[:_WALKED]):
            self.walked.pop(part, None)
            self.walked[part] = None
        if len(self.walked) > 2 * _WALKED:
            self.walked = dict.fromkeys(list(self.walked)[-_WALKED:])
        return flawed

    def conclude(self, run: Run) -> Iterator[Finding]:
        table, asked_at, asked = run.table, dict[Ref, int](), list[Finding]()
        for at, task in unfinished_tasks(run):
            for item in task.interrupts:
                flawed = [part for part in table.reachable([item.value]) if table.nodes[part].flaw]
                new = [part for part in flawed if part not in asked_at and self.first_at.get(part, at + 1) > at]
                asked_at |= dict.fromkeys(new, at)
                if new and (
                    finding := _unsaveable(run, run.snapshots[at], "interrupt.value", item.value, None, task.node)
                ):
                    asked.append(finding)
        yield from (finding for finding, new in self.suspects if any(part not in asked_at for part in new))
        yield from asked


def _saved_values(snapshot: Snapshot) -> Iterator[tuple[str, Ref, Change | None, str | None]]:
    """Yields each value that a checkpointer is given for a finished step, with its place and who wrote it."""
    saved = snapshot.checkpoint
    for change in snapshot.changes:
        if change.after and not (saved and change.field in saved.untracked):
            yield change.field, change.after, change, None
    # LangGraph leaves untracked fields out of a Send too.
    if saved and not saved.untracked:
        for route in saved.routes:
            for _, ref in (*route.fixed, *route.routed):
                yield "Send", ref, None, None if snapshot.source == "input" else route.node


def _unsaveable(
    run: Run, snapshot: Snapshot, place: str, ref: Ref, change: Change | None, node: str | None
) -> Finding | None:
    if not (found := _flaw(run.table, ref)):
        return None
    (path, _, kind), culprit = found[0].rpartition(" "), run.table.view(found[1])
    node = writer_of(run, change, partial(eq, culprit)) if change else node
    message = f"{who(snapshot, node)} put a {kind} in {place}{path}, which would crash a real checkpointer."
    plain = next((code for pattern, code in _AS_DATA.items() if re.fullmatch(pattern, kind)), None)
    if plain:
        fix = make_fix(f"Convert {place}{path} to plain data.", f"value = {plain}")
    elif change:
        declared = fixes.declaration(run.graph_at(snapshot), place, "Annotated[Any, UntrackedValue]", "")
        fix = make_fix(
            "Pass live objects as context. Or keep the field out of checkpoints; it will then be empty after a resume.",
            declared,
        )
    else:
        fix = _left_out_of_payload(path.removeprefix(".arg") if place == "Send" else path)
    return Finding("not-serializable", "warning", snapshot.index, place if change else None, node, message, fix)


def _left_out_of_payload(path: str) -> str:
    """Returns the fix that removes the object from the payload of a Send or an interrupt."""
    steps = "".join(f'["{key}"]' if key else f"[{position}]" for key, position in _PATH_STEP.findall(path))
    advice = "Leave it out. Pass live objects to invoke as context=, and read them from runtime.context."
    return make_fix(advice, f"del payload{steps}" if steps else "payload = {}")


def _flaw(table: Values, ref: Ref) -> tuple[str, Ref] | None:
    """Returns the `Node.flaw` of the first part that cannot be serialized, with its full path, and that part's ref."""
    kind = table.kind(ref)
    if kind not in ("list", "dict"):
        return (flaw, ref) if ref in table.nodes and (flaw := table.nodes[ref].flaw) else None
    named = {f".{k}": v for k, v in table.entries(ref).items()} if kind == "dict" else None
    parts = named if named is not None else {f"[{i}]": item for i, item in enumerate(table.items(ref))}
    return next(((step + found[0], found[1]) for step, part in parts.items() if (found := _flaw(table, part))), None)


@dataclass
class _FieldSize:
    """The size of one field over the run."""

    ref: Ref
    size: int
    total: int = 0
    """The sum of its sizes at all snapshots so far."""
    peaks: deque[tuple[int, int]] = field(default_factory=deque)
    """The snapshot index and size of each new maximum that is at least a tenth of the highest."""

    def see(self, table: Values, at: int, ref: Ref) -> None:
        if ref != self.ref:
            self.size += growth(table, self.ref, ref)
            self.ref = ref
        self.total += self.size
        if not self.peaks or self.size > self.peaks[-1][1]:
            self.peaks.append((at, self.size))
            while self.peaks[0][1] < self.size / 10:
                self.peaks.popleft()


@dataclass
class LargeField(Check):
    """Finds a field that would take up most of a checkpointer's storage."""

    fields: dict[str, _FieldSize] = field(default_factory=dict)
    snapshots: int = 0

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        if namespace.is_root:
            self.snapshots += 1
            for name, ref in snapshot.state.items():
                if name not in self.fields:
                    self.fields[name] = _FieldSize(ref, run.table.size(ref))
                self.fields[name].see(run.table, snapshot.index, ref)
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        everything = sum(sizes.total for sizes in self.fields.values())
        for name, sizes in self.fields.items():
            if sizes.total > everything / 2 and (sizes.peaks[-1][1] > _LARGE_BYTES or sizes.total > _LARGE_TOTAL):
                at, highest = sizes.peaks[0][0], sizes.peaks[-1][1]
                graph = run.graph_at(run.snapshots[at])
                if graph and (info := graph.find_field(name)) and info.channel == "DeltaChannel":
                    continue  # only its writes are saved
                change = next((change for change in run.snapshots[at].changes if change.field == name), None)
                message = (
                    f"{name} reaches {in_bytes(highest)}. A checkpointer that saves the whole state each step would "
                    f"store {in_bytes(sizes.total)} for it over {self.snapshots:,} snapshots, "
                    f"{sizes.total / everything:.0%} of the total."
                )
                if run.table.is_messages(sizes.ref) and run.table.length(sizes.ref) > 2 * _KEPT_MESSAGES:
                    old = f"{fixes.read_field(graph, name)}[:-{_KEPT_MESSAGES}]"
                    code = fixes.returning(name, f"[RemoveMessage(id=message.id) for message in {old}]")
                    fix = make_fix(
                        "Remove old messages, cutting at the start of a turn. Summarize them first if they matter.",
                        code,
                    )
                elif run.table.is_messages(sizes.ref):
                    fix = make_fix(
                        "Keep long texts in a store or a file, and put only their keys into the messages.",
                        'runtime.store.put(("texts",), key, {"value": text})\nreturn f"Saved as {key}."',
                    )
                else:
                    fix = make_fix(
                        "Keep the value in a store or a file, and only its key in the state.",
                        f'runtime.store.put(("{name}",), key, {{"value": value}})\n{fixes.returning(name, "key")}',
                    )
                yield Finding("large-field", "note", at, name, last_writer(change), message, fix)
