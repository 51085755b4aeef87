"""Takes redacted fields and likely secrets out of runs, into a new table that never held them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from statereel.errors import unknown
from statereel.export.masking import MASK, is_secret_name, secrets_in
from statereel.model.graph import TargetInfo
from statereel.model.jsontext import dumps
from statereel.model.messages import calls_of
from statereel.model.records import Change, Failure, Snapshot, from_data, to_data
from statereel.model.run import Run
from statereel.model.values import Node, Ref, Values
from statereel.model.walk import rebuilt

REDACTED = {"$type": "redacted", "repr": "left out of this export"}
_HIDDEN_BY_REPR = re.compile(rb"Secret(?:Str|Bytes)")
_MOST_PLACES = 8


@dataclass
class Scrub:
    redact: list[str] = field(default_factory=list)
    mask: bool = True


def scrubbed(runs: list[Run], scrub: Scrub) -> tuple[list[Run], list[str]]:
    """The runs as they may leave, and what to tell the person about it."""
    snapshots = {id(snapshot): snapshot for run in runs for snapshot in run.snapshots}
    known = redactable(runs)
    for name in scrub.redact:
        if name not in known:
            raise unknown("field", name, known)
    secrets, hidden = _find_secrets(runs, list(snapshots.values())) if scrub.mask else (set(), 0)
    if not (scrub.redact or secrets or hidden):
        return runs, []
    scrubber = _Scrubber(runs, scrub.redact, secrets, list(snapshots.values()))
    done = {key: scrubber.snapshot(snapshot) for key, snapshot in snapshots.items()}
    report = [f"Redacted {', '.join(scrub.redact)}."] * bool(scrub.redact)
    if count := len(secrets) + hidden:
        report.append(f"Masked {count} value(s) that look like a key or a password.")
    clean = [scrubber.run(run, [done[id(snapshot)] for snapshot in run.snapshots], " ".join(report)) for run in runs]
    return clean, [*report, *scrubber.leftovers(clean), "A reel made this way is view-only."]


def redactable(runs: list[Run]) -> list[str]:
    """The fields that have a value somewhere."""
    in_state = [name for run in runs for snapshot in run.snapshots for name in snapshot.state]
    return list(dict.fromkeys([*in_state, *(name for name, _ in _unfinished_writes(runs))]))


def _unfinished_writes(runs: list[Run]) -> list[tuple[str, Ref]]:
    steps = [step for run in runs for halt in run.halts for step in halt.steps]
    return [write for step in steps for task in step.tasks for write in task.writes]


def _head(run: Run) -> list[Any]:
    return [run.summary(), *run.invocations, *run.halts]


def _leaves(table: Values, roots: Iterable[Ref], reached: set[Ref]) -> set[Ref]:
    """Short values are in no node, so they are not among those `reached` from the roots."""
    children = (child for ref in reached for child in table.children(ref))
    return {ref for ref in (*roots, *reached, *children) if table.is_leaf(ref)}


def _find_secrets(runs: list[Run], snapshots: list[Snapshot]) -> tuple[set[str], int]:
    """The secrets, and how many values hide one in their resuming form alone."""
    table, found, roots, texts = runs[0].table, set[str](), set[Ref](), set[str]()
    named: list[tuple[str | None, Ref]] = []

    def on_ref(ref: Ref, key: str | None) -> Ref:
        roots.add(ref)
        named.append((key, ref))
        return ref

    def on_text(text: str) -> str:
        texts.add(text)
        return text

    for record in (*snapshots, *(record for run in runs for record in _head(run))):
        rebuilt(record, on_ref, on_text)
    # A demo's source is code, where `key = ...` is no secret; its example values are in the run itself.
    infos = {invocation.info for run in runs for invocation in run.invocations}
    refs = table.reachable(roots - infos)
    named += [entry for ref in refs if table.kind(ref) == "dict" for entry in table.entries(ref).items()]
    found |= secrets_in([*texts, *map(table.parsed, _leaves(table, roots - infos, refs))])
    found |= {secret for key, ref in set(named) if is_secret_name(key) for secret in secrets_in(table.view(ref), key)}
    for info in map(table.parsed, infos):
        forms = [*info.get("graph", {}).get("context_form", []), *info.get("graph", {}).get("input_form", [])]
        found |= secrets_in([info.get("example"), *({item["name"]: item.get("default")} for item in forms)])
        found |= {secret for secret in secrets_in(info.get("source", "")) if len(secret) >= 20 and "(" not in secret}
    blobs = [blob for ref in refs if (blob := table.nodes[ref].blob)]
    return {secret for secret in found if secret.strip("*")}, sum(bool(_HIDDEN_BY_REPR.search(blob)) for blob in blobs)


def _texts(value: Any) -> Iterator[str]:
    """What a value says: of a message, its content and arguments but not its ids."""
    if isinstance(value, dict) and {"type", "id", "content"} <= value.keys():
        value = [value["content"], [call.get("args") for call in calls_of(value)]]
    if isinstance(value, dict | list):
        for part in (
            [part for key, part in value.items() if key not in ("type", "$type")] if isinstance(value, dict) else value
        ):
            yield from _texts(part)
    elif isinstance(value, str) and (len(value.strip()) >= 3 or (len(value) == 2 and not value.isascii())):
        yield value
    elif isinstance(value, int | float) and len(str(value)) >= 4 and not isinstance(value, bool):
        yield str(value)


class _Scrubber:
    def __init__(self, runs: list[Run], fields: list[str], secrets: set[str], snapshots: list[Snapshot]) -> None:
        old = runs[0].table
        self.old, self.new, self.fields = old, Values(), set(fields)
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._done: dict[Ref, Ref] = {}
        self._gone = self.new.add_leaf(Node("object", dumps(REDACTED), "redacted"))
        values = [ref for snapshot in snapshots for name, ref in snapshot.state.items() if name in self.fields]
        values += [
            w.value for s in snapshots for change in s.changes if change.field in self.fields for w in change.writes
        ]
        values += [ref for name, ref in _unfinished_writes(runs) if name in self.fields]
        parts = old.reachable(values)
        # A redacted field's messages also travel alone: to a model, or in a Send.
        self._messages = {ref for ref in parts if old.kind(ref) == "message"}
        keys = {key for ref in parts if old.kind(ref) == "dict" for key in old.items(old.parsed(ref)[0])}
        leaves = _leaves(old, values, parts)
        self._said = sorted({text for ref in leaves - keys for text in _texts(old.parsed(ref))}, key=len, reverse=True)
        self._calls = {dumps(call) for ref in self._messages for call in calls_of(old.parsed(ref))}

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def _quoting(self, text: str) -> str:
        """An error message, less the redacted values that it quotes, whole or cut short."""
        for said in self._said:
            for form in (said, repr(said)[1:-1], *([said[:20]] if len(said) > 20 else [])):
                text = (
                    re.sub(re.escape(form) + (r"[^'\"\n]*" if form != said else ""), "[redacted]", text)
                    if form in text
                    else text
                )
        return text

    def _data(self, value: Any) -> Any:
        if isinstance(value, dict):
            if self._calls and value.get("type") == "tool_call" and dumps(value) in self._calls:
                return REDACTED
            return {self.text(key): REDACTED if key in self.fields else self._data(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self._data(part) for part in value]
        return self.text(value) if isinstance(value, str) else value

    def ref(self, ref: Ref, key: str | None = None) -> Ref:
        if key in self.fields or ref in self._messages:
            return self._gone
        if ref not in self._done:
            self._done[ref] = self._copy(ref)
        return self._done[ref]

    def _copy(self, ref: Ref) -> Ref:
        old, new, kind = self.old, self.new, self.old.kind(ref)
        if kind == "list":
            base = old.parsed(ref)[0] if old.length(ref) else None
            return new.add_list([self.ref(item) for item in old.items(ref)], self._done.get(base or ""), old.type(ref))
        if kind == "dict":
            entries = old.entries(ref)
            keys = new.add_list([new.add_json(self.text(key)) for key in entries])
            return new.add_dict(
                keys, new.add_list([self.ref(item, key) for key, item in entries.items()]), old.type(ref)
            )
        value = old.parsed(ref)
        if kind == "message":  # its own keys stay, even if a field has the same name
            return new.add_leaf(
                Node(kind, dumps({key: self._data(part) for key, part in value.items()}), old.type(ref))
            )
        return new.add_leaf(Node(kind, dumps(self._data(value)), old.type(ref)))

    def _record(self, record: Any) -> Any:
        return rebuilt(record, self.ref, self.text)

    def _failure(self, failure: Failure | None) -> None:
        if failure:
            failure.message, failure.traceback = self._quoting(failure.message), self._quoting(failure.traceback)

    def _tasks(self, tasks: list[Any]) -> None:
        for task in tasks:
            self._failure(task.error)
            for attempt in task.attempts:
                attempt.error = attempt.error and self._quoting(attempt.error)

    def _change(self, change: Change) -> Change:
        if change.field not in self.fields:
            return self._record(change)
        writes = [replace(write, value=self._gone, after=None, raw=None) for write in change.writes]
        return Change(change.field, change.reducer, writes, change.before and self._gone, change.after and self._gone)

    def snapshot(self, snapshot: Snapshot) -> Snapshot:
        changes = [self._change(change) for change in snapshot.changes]
        made: Snapshot = self._record(replace(snapshot, changes=[], checkpoint=None))
        made.changes, made.invalid = changes, {name: self._quoting(why) for name, why in made.invalid.items()}
        self._tasks(made.tasks)
        if made.edit:
            made.edit.routing = self._quoting(made.edit.routing)
        return made.bind(self.new)

    def _info(self, ref: Ref) -> Ref:
        info: TargetInfo = rebuilt(from_data(TargetInfo, self.old.view(ref)), self.ref, self.text)
        if self.fields and info.example:  # the source holds the example's values
            info.source, info.tries, info.example = "", [], type(info.example)()
        graphs = [info.graph]
        while graphs:
            graph = graphs.pop()
            graphs += [node.subgraph for node in graph.nodes if node.subgraph]
            declared: list[Any] = [*graph.fields, *graph.input_form, *graph.context_form]
            for item in declared:
                item.default = None if item.name in self.fields else item.default
        return self.new.add_json(to_data(info))

    def run(self, run: Run, snapshots: list[Snapshot], why: str) -> Run:
        made = Run(**vars(self._record(run.summary())), snapshots=snapshots, table=self.new)
        made.view_only = run.view_only or why
        made.prompt = "" if any(made.prompt.startswith(said[:200]) for said in self._said) else made.prompt
        made.invocations = [
            replace(self._record(replace(item, info="=null")), info=self._info(item.info)) for item in run.invocations
        ]
        made.halts = [
            self._record(replace(halt, steps=[replace(step, saved=[]) for step in halt.steps])) for halt in run.halts
        ]
        self._failure(made.outcome.error)
        for halt in made.halts:
            self._failure(halt.error)
            self._tasks([task for step in halt.steps for task in step.tasks])
        return made

    def leftovers(self, runs: list[Run]) -> list[str]:
        """Where the redacted fields' text occurs outside them."""
        places: dict[str, None] = {}
        seen: dict[str, set[Ref]] = {}
        needles = [json.dumps(self.text(said), ensure_ascii=False)[1:-1] for said in self._said]

        def look(place: str, where: str, record: Any) -> None:
            refs, texts = list[Ref](), list[str]()
            rebuilt(record, lambda ref, key: refs.append(ref) or ref, lambda text: texts.append(text) or text)  # type: ignore[func-returns-value]
            new = self.new.reachable(refs, seen.setdefault(place, set()))
            seen[place] |= new
            inline = [
                ref for ref in (*refs, *(child for ref in new for child in self.new.children(ref))) if ref[0] == "="
            ]
            text = "\n".join([*texts, *inline, *(self.new.nodes[ref].text for ref in new if self.new.is_leaf(ref))])
            if not any(found.startswith(place) for found in places) and any(needle in text for needle in needles):
                places[place + where] = None

        for run in runs if needles else ():
            for snapshot in run.snapshots:
                for change in snapshot.changes:
                    look(
                        f"the field {change.field} ",
                        f"from snapshot {snapshot.index}",
                        replace(change, field="", reducer=None),
                    )
                for task in snapshot.tasks:
                    look(f"what {task.node} got or returned ", f"at snapshot {snapshot.index}", replace(task, node=""))
            for invocation in run.invocations:
                look("an input, context or config", "", replace(invocation, info="=null", target=None))
            look("an unfinished step or an interrupt", "", run.halts)
            look("the run's output, notes or name", "", replace(run.summary(), view_only="", graph=""))
        found = list(places)
        more = f", and {len(found) - _MOST_PLACES} more places" * (len(found) > _MOST_PLACES)
        return [f"The same text is still in: {'; '.join(found[:_MOST_PLACES])}{more}."] if found else []
