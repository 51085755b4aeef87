"""Removes redacted fields, likely secrets and their copies from runs, by copying the runs into a new value table."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from statereel.errors import unknown
from statereel.export.redaction.cleaning import COPY, REDACTED, Cleaner, Hider, cleaned_pieces
from statereel.export.redaction.contents import (
    LEFT_OUT,
    binary_messages,
    calls_in,
    changes_in,
    snapshots_of,
    tasks_of,
    unfinished_writes,
    with_parts,
)
from statereel.export.redaction.secret_patterns import MASK
from statereel.export.redaction.secret_search import (
    Redacted,
    Secrets,
    find_redacted,
    find_secrets,
    names_in,
    numbers_among,
)
from statereel.export.redaction.verification import leftovers, listed, listed_places
from statereel.model.calls import HttpCall, ModelCall, ToolRun
from statereel.model.experiments import Cause, Experiment, Variant
from statereel.model.graph import TargetInfo
from statereel.model.misses import MISS, miss_failure
from statereel.model.records import Change, Invocation, Snapshot, from_data, to_data
from statereel.model.reel_format import map_record, records_in
from statereel.model.request_changes import RequestChange
from statereel.model.run import Run
from statereel.model.values import Ref

_MARKS = [MASK, COPY, REDACTED["repr"], LEFT_OUT]


@dataclass
class ScrubOptions:
    """What to remove from an export: the fields in `redact`, and with `mask`, whatever looks like a secret."""

    redact: list[str] = field(default_factory=list)
    mask: bool = True
    texts: list[str] = field(default_factory=list)
    """More texts to remove wherever they appear, however short they are."""


@dataclass
class ScrubbedRuns:
    """The runs to export, with sentences that say what was removed and what could not be."""

    runs: list[Run]
    done: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def scrubbed(runs: list[Run], scrub: ScrubOptions) -> ScrubbedRuns:
    """Returns the runs without what `scrub` removes. If anything is removed, they are view-only copies."""
    originals = snapshots_of(runs)  # kept alive, so that each is read once and keeps its id()
    known = redactable(runs)
    for name in scrub.redact:
        if name not in known:
            raise unknown("field", name, known)
    secrets = find_secrets(runs) if scrub.mask else Secrets()
    texts = {text.strip() for text in scrub.texts} - {""}
    if not (scrub.redact or texts or secrets.texts or secrets.hidden):
        return ScrubbedRuns(runs)
    redacted = find_redacted(runs, scrub.redact) if scrub.redact else Redacted()
    redacted.texts |= texts
    redacted.numbers |= numbers_among(texts)
    done = []
    if scrub.redact:
        done.append(f"Redacted {', '.join(scrub.redact)}.")
    if count := len(secrets.texts) + secrets.hidden:
        done.append(f"Masked {count} value(s) that look like a key or a password.")
    why = " ".join(done) or "Some text was removed."
    scrubber = _Scrubber(runs, scrub.redact, redacted, secrets.texts)
    snapshots = {id(snapshot): scrubber.snapshot(snapshot) for snapshot in originals}
    clean = [scrubber.run(run, [snapshots[id(snapshot)] for snapshot in run.snapshots], why) for run in runs]
    if scrubber.hider.copied_in:
        done.append(f"Removed copies from {len(scrubber.hider.copied_in)} other text(s).")
    elif texts:
        done.append("The text to remove was not found.")
    if scrubber.binary:
        done.append(f"Left out {len(scrubber.binary)} HTTP body(s) that are not text, and so cannot be searched.")
    del scrubber  # frees memory, since the check below needs as much again
    if kept := leftovers(clean, redacted.key_names - texts, _MARKS)[0]:
        done.append(f"Kept these key names from the redacted fields, where other text has them: {listed(kept)}.")
    return ScrubbedRuns(clean, done, _warnings(clean, redacted, secrets))


def redactable(runs: list[Run]) -> list[str]:
    """Returns the names of the fields that have a value anywhere in these runs."""
    in_state = [name for run in runs for snapshot in run.snapshots for name in snapshot.state]
    return list(dict.fromkeys([*in_state, *(name for name, _ in unfinished_writes(runs))]))


def _warnings(clean: list[Run], redacted: Redacted, secrets: Secrets) -> list[str]:
    warnings = []
    found, places = leftovers(clean, redacted.common | redacted.texts | redacted.excerpts, _MARKS)
    if found:
        warnings.append(
            "Redacted text is still in the export, because it is too short, common or altered to remove safely: "
            f"{listed(found)}. It is in: {listed_places(places)}."
        )
    found, places = leftovers(clean, secrets.texts, _MARKS)
    if found:
        warnings.append(f"A masked password also appears as ordinary text in: {listed_places(places)}.")
    return warnings


class _Scrubber:
    """Builds cleaned copies of runs and their snapshots."""

    def __init__(self, runs: list[Run], fields: list[str], redacted: Redacted, secrets: set[str]) -> None:
        self.old, self.fields = runs[0].table, set(fields)
        self.hider = Hider(secrets, redacted, names_in(runs))
        self.binary = binary_messages(runs)
        self.values = Cleaner(self.old, self.hider, self.fields, redacted.whole, self.binary)
        self.new, self.text, self._removed = self.values.new, self.hider.text, self.values.removed
        self._pieces = cleaned_pieces(runs, self.hider, self.fields)
        self._addresses = _addresses_in(runs)
        self._quotation = cache(self.hider.quotation)
        self._info = cache(self._cleaned_info)  # every snapshot of a called graph refers to it

    def _was_altered(self, refs: list[Ref | None]) -> bool:
        return not self.values.altered.isdisjoint(with_parts(self.old, filter(None, refs), bases=False))

    def _record(self, record: Any) -> Any:
        return map_record(record, self.values.ref, self.text)

    def _quoting(self, record: Any) -> Any:
        """Cleans request changes and experiments. Any of their texts may be a piece of a request or of a reply."""
        made = map_record(
            record, self.values.ref, lambda text: self.text(text) if text in self._addresses else self._quotation(text)
        )
        for old, new in zip(records_in(record, RequestChange), records_in(made, RequestChange), strict=True):
            new.params = self.values.data(old.params)
        return made

    def _change(self, change: Change) -> Change:
        if change.field not in self.fields:
            made: Change = self._record(change)
            for write, cleaned in zip(change.writes, made.writes, strict=True):
                if id(write) in self._pieces:
                    cleaned.value = self.new.add_json(self._pieces[id(write)])
            return made
        writes = [replace(write, value=self._removed, after=None, raw=None) for write in change.writes]
        return Change(
            self.text(change.field),
            change.reducer,
            writes,
            before=change.before and self._removed,
            after=change.after and self._removed,
        )

    def snapshot(self, snapshot: Snapshot) -> Snapshot:
        changes = [self._change(change) for change in snapshot.changes]
        made: Snapshot = self._record(replace(snapshot, changes=[], checkpoint=None, graph=None))
        made.changes = changes
        made.graph = snapshot.graph and self._info(snapshot.graph)
        if made.edit and self._may_quote(snapshot):
            made.edit.summary = _plain_summary(made)
        return made.bind(self.new)

    def _may_quote(self, snapshot: Snapshot) -> bool:
        """Returns whether an edit's summary may quote removed data, in fragments too short to be recognized."""
        if snapshot.edit and snapshot.edit.store:
            return True
        table, changed = self.old, list[Ref | None]()
        for change in snapshot.changes:
            if change.field in self.fields:
                return True
            changed += [write.value for write in change.writes]
            if change.before and change.after and table.kind(change.before) == table.kind(change.after) == "list":
                left, came = table.delta(change.before, change.after)
                changed += [*left, *came]
            else:
                changed += [change.before, change.after]
        return self._was_altered(changed)

    def _cause(self, run: Run, made: Run) -> str:
        """Returns a safe description of a branch. The original may quote its edit, answer, prompt or change."""
        own = [at for at, item in enumerate(run.invocations) if run.parent is None or item.first > run.parent.at]
        if run.cause and any(run.invocations[at].request_changes != made.invocations[at].request_changes for at in own):
            return "changed the request"
        if run.parent is None:
            # Its parent was deleted, so it is not known where the branch began.
            is_unsure = run.cause and any(self._may_quote(item) for item in run.snapshots if item.edit)
            return "edited" if is_unsure else made.cause
        first = run.parent.at + 1
        if first < len(run.snapshots) and run.snapshots[first].edit:
            return _plain_summary(made.snapshots[first]) if self._may_quote(run.snapshots[first]) else made.cause
        given = [item.input for item in run.invocations if item.first == first]
        settings = [ref for item in run.invocations for ref in (item.context, item.config)]
        if not any(given) and self._was_altered(settings):  # it may be named after a changed setting
            return "continued"
        is_unsure = self._was_altered(given) or (any(given) and first < run.length and self._writes(run, first))
        return "continued with another input" if is_unsure else made.cause

    def _writes(self, run: Run, at: int) -> bool:
        return any(change.field in self.fields for change in run.snapshots[at].changes)

    def _cleaned_info(self, ref: Ref) -> Ref:
        info = from_data(TargetInfo, self.old.view(ref))
        if self.fields and info.example:  # the source holds the example's values
            info.source, info.tries, info.example = "", [], type(info.example)()
        for graph in info.graph.all_graphs():
            for item in graph.fields:
                if item.name in self.fields:
                    item.default = item.unused_default = None
            for entry in (*graph.input_form, *graph.context_form):
                entry.default = None if entry.name in self.fields else self.values.data(entry.default, entry.name)
        return self.new.add_json(to_data(self._record(info)))

    def _invocation(self, invocation: Invocation) -> Invocation:
        made: Invocation = self._record(replace(invocation, info="=null", target=None, request_changes=[]))
        made.request_changes = self._quoting(invocation.request_changes)
        made.info = self._info(invocation.info)
        if invocation.target:  # a script needs its path as it is
            made.target = replace(invocation.target, name=self.text(invocation.target.name))
        return made

    def _experiment(self, experiment: Experiment) -> Experiment:
        """Cleans an experiment, and drops what only a branch from one of its samples would need."""
        variants = [replace(variant, invocation=None) for variant in experiment.variants]
        samples = [replace(sample, graph_run=None) for sample in experiment.samples]
        made: Experiment = self._quoting(replace(experiment, variants=variants, samples=samples))
        return made

    def run(self, run: Run, snapshots: list[Snapshot], why: str) -> Run:
        made = Run(**vars(self._record(run.summary())), snapshots=snapshots, table=self.new)
        made.view_only = made.view_only or why
        made.invocations = list(map(self._invocation, run.invocations))
        made.unfinished_steps = [
            self._record(replace(unfinished, steps=[replace(step, saved=[]) for step in unfinished.steps]))
            for unfinished in run.unfinished_steps
        ]
        made.experiments = list(map(self._experiment, run.experiments))
        made.cause = self._cause(run, made)
        _rewrite_miss_messages(made)
        _drop_what_only_replay_needs(made)
        return made


def _addresses_in(runs: list[Run]) -> set[str]:
    """Returns the texts by which changes and experiments refer to things. They quote nothing."""
    found = {
        "original",
        "changed",
        "branch",
        "this run",
        "other run",
        *(experiment.id for run in runs for experiment in run.experiments),
    }
    for record in records_in([run.experiments for run in runs], Variant | Cause):
        found.update([record.run] if isinstance(record, Variant) else [place.part for place in record.places])
    for change in changes_in(runs):
        found.update(change.drop_messages, change.drop_tools, (rewrite.part for rewrite in change.rewrites))
    return found


def _rewrite_miss_messages(run: Run) -> None:
    """Rebuilds each miss's message from cleaned data. The original quotes fragments that a search would not find."""
    message = None
    for unfinished in run.unfinished_steps:
        if unfinished.miss is None:
            continue
        message = miss_failure(run, unfinished.miss).message
        for failure in (unfinished.error, *(task.error for step in unfinished.steps for task in step.tasks)):
            if failure and failure.type == MISS:
                failure.message = message
    if message and run.error and run.error.type == MISS:
        run.error.message = message


def _drop_what_only_replay_needs(run: Run) -> None:
    """Drops the records that a view-only run does not need, and in which a search could miss a copy.

    They hold text that is cut into chunks, ids as bare digits, and state under the name of a tool's parameter.
    """
    for call in calls_in([run]):
        call.excused = ""
        if call.error:
            call.error.details = None
        if isinstance(call, ToolRun):
            call.offered, call.assigned, call.mutated = {}, {}, {}
        elif isinstance(call, ModelCall):
            call.chunks = None
        elif isinstance(call, HttpCall):
            call.digests = []
    for task in tasks_of([run]):
        task.readings = {}
    for snapshot in run.snapshots:
        snapshot.readings = {}


def _plain_summary(snapshot: Snapshot) -> str:
    if snapshot.edit and snapshot.edit.store:
        return "changed the store"
    return f"changed {', '.join(change.field for change in snapshot.changes if change.writes) or 'nothing'}"
