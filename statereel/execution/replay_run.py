"""Replays a whole run as a new one: repeats its inputs, edits and answers in order, on today's code."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from statereel.codec.typed_values import to_message
from statereel.errors import Refused, StoreError, unknown
from statereel.execution.call_settings import RecordedSettings, as_served, uncalled_endpoint
from statereel.execution.edit import apply_edit
from statereel.execution.invoke import continue_run, start
from statereel.execution.restore import latest_snapshots, restore_value
from statereel.execution.session import PausePoint, Session, WholeReplay
from statereel.execution.store_overlay import items_as_first_seen
from statereel.loading.importing import clock_now
from statereel.loading.load import GraphSettings, load
from statereel.loading.schemas import declared_classes
from statereel.model.allowed_differences import DifferenceRules, Suspects, started_at
from statereel.model.changes import changes_between
from statereel.model.continuation import RunPolicy, holds_foreign_data, thread_id_of
from statereel.model.records import Failure, Invocation, Outcome, Snapshot, Target, UnfinishedStep, from_json, to_json
from statereel.model.replay_report import check_replayable, first_differences, is_older_recording
from statereel.model.requests import Answer, ApplyEdit, Continue, Cursor, Edit, Options, Replay, Replayed, Start
from statereel.model.run import Run
from statereel.model.values import Ref, refs_in
from statereel.project.pyproject_settings import replay_settings
from statereel.replay.decisions import check_live_names
from statereel.replay.deserialize import id_changes, put_of, with_ids
from statereel.replay.outside_steps import CallBlocked, calls_blocked
from statereel.replay.recorded_calls import was_stopped
from statereel.replay.replayer import RecordedReadings
from statereel.storage.store import new_run


def replay(session: Session, request: Replay) -> Replayed:
    """Replays the cursor's run, and returns the new run's id and how it differs.

    If a difference might be noise, such as a random word, the run is replayed a second time to find out. Only the
    second replay is kept.
    """
    old, *relatives = session.store.load_family(request.cursor.run)
    options = request.options
    check_replayable(old, with_models=options.replays_models)
    _check_ignored(old, request.ignore)
    target = request.cursor.target or old.invocations[-1].target
    settings = replay_settings(None if session.graph is not None else target)
    check_live_names(options.live, old.target_info(old.invocations[-1]).graph, lambda: [old, *relatives])
    options = replace(options, live=[], also_live=options.live)
    request = replace(request, options=options, ignore=[*request.ignore, *settings.ignore])
    # A first replay may continue past a request that might be noise, but only if nothing can be called for real.
    may_run_on = options.replay == "all" and not (options.also_live or settings.live or request.accept)
    first, suspects = _replay_once(session, [old, *relatives], request, may_run_on=may_run_on)
    if not suspects:
        return first
    try:
        return _replay_once(session, [old, *relatives], request, after=(session.store.load(first.id), suspects))[0]
    finally:
        session.store.delete(first.id)


def _check_ignored(old: Run, names: list[str]) -> None:
    fields = dict.fromkeys(name for snapshot in old.snapshots for name in snapshot.state) if names else {}
    for name in names:
        if name.partition(".")[0] not in fields:
            raise unknown("field", name.partition(".")[0], fields)


def _replay_once(
    session: Session,
    family: list[Run],
    request: Replay,
    may_run_on: bool = False,
    after: tuple[Run, Suspects] | None = None,
) -> tuple[Replayed, Suspects]:
    """Replays the first run of `family`. Returns the result, and its suspects: the words that might be noise.

    For a second replay, `after` is the first replay and its suspects. With `may_run_on`, a request that differs only in
    suspect words gets its recorded answer.
    """
    old, *relatives = family
    has_store = old.target_info(old.invocations[0]).has_store
    memory = [
        *(items_as_first_seen(old) if has_store else []),
        *(put_of(old.table, item) for item in old.invocations[0].memory),
    ]
    target = request.cursor.target or old.invocations[-1].target
    rules = DifferenceRules(lambda: [old], clock_now(target), request.ignore)
    rules.is_probing, rules.earlier_suspects = may_run_on, after[1] if after else {}
    first = after[0] if after and not is_older_recording(old) else None
    readings = RecordedReadings(lambda: [old], timeline=lambda: None, first_replay=first)
    whole_replay = WholeReplay(old, relatives, request.accept, memory, rules, readings)
    repeater = _RunRepeater(replace(session, whole_replay=whole_replay), old, request)
    try:
        with calls_blocked(request.options, target):
            repeater.repeat()
    except StoreError:
        raise
    except Refused as refusal:
        if repeater.new is None:
            raise
        message = f"The graph has changed beyond this recording, which cannot be followed further. {refusal}"
        failure = Failure("ReplayEnded", message, advice="Record the run again on today's code.")
        session.store.set_outcome(repeater.new, Outcome("stopped", error=failure))
    new = repeater.new
    assert new is not None
    rules.is_probing = may_run_on or (after is None and not request.accept and not _made_a_real_call(new))
    differences = first_differences(old, new, rules)
    return Replayed(new.id, differences, list(rules.listed.values())), rules.suspects


def _made_a_real_call(run: Run) -> bool:
    return any(task.effects or any(call.answered == "live" for call in task.all_calls) for task in run.all_tasks())


@dataclass
class _Stretch:
    """One invocation, joined with those that only continued it, and the edits before and after it."""

    invocation: Invocation
    made: list[int] = field(default_factory=list)
    """The indexes of the snapshots that the graph made."""
    unseen: list[Snapshot] = field(default_factory=list)
    """The snapshots whose state was created outside the recording. They are copied, not recomputed."""
    edits: list[Snapshot] = field(default_factory=list)
    retries: int = 0
    """How many times it was continued after a failure."""

    def add(self, run: Run, indexes: list[int]) -> None:
        for index in indexes:
            edit = run.snapshots[index].edit if run.outline[index].has_edit else None
            if edit is None:
                self.made.append(index)
            elif edit.origin == "person":
                self.edits.append(run.snapshots[index])
            elif edit.origin != "fork":
                self.unseen.append(run.snapshots[index])


class _Script:
    """Reads from a recorded run what was done to it, in order, as a replay has to do it again."""

    def __init__(self, run: Run, policy: RunPolicy) -> None:
        self._run, self._policy = run, policy

    def stretches(self) -> list[_Stretch]:
        indexes: dict[int, list[int]] = defaultdict(list)
        for index, item in enumerate(self._run.outline):
            indexes[item.invocation].append(index)
        stretches: list[_Stretch] = []
        for number, invocation in enumerate(self._run.invocations):
            if not stretches or not self._only_continues(invocation, stretches[-1]):
                stretches.append(_Stretch(invocation))
            elif self._has_failed(invocation.first - 1):
                stretches[-1].retries += 1
            stretches[-1].add(self._run, indexes[number])
        return stretches

    def _only_continues(self, invocation: Invocation, stretch: _Stretch) -> bool:
        """Returns whether the invocation continued the stretch unchanged, from a place where a replay need not stop."""
        first, last = stretch.invocation, invocation.first - 1
        if invocation.kind == first.kind == "resume" and (invocation.first, invocation.input) == (
            first.first,
            first.input,
        ):
            # The same answer was given twice, because the first try stopped with a miss before the subagent's tool.
            return any(
                unfinished.miss and unfinished.miss.reason == "enters" for unfinished in self._unfinished_at(last)
            )
        if invocation.kind != "continue" or first.kind == "attach" or self._run.outline[last].has_edit:
            return False
        if (invocation.context, invocation.config, invocation.target) != (first.context, first.config, first.target):
            return False
        if _model_settings(invocation) != _model_settings(first) or any(
            change not in first.request_changes for change in invocation.request_changes
        ):
            return False
        unfinished_steps = self._unfinished_at(last)
        if self._has_failed(last) or (unfinished_steps and was_stopped(unfinished_steps[-1])):
            return True
        return not self._failed_or_asked(last) and any(map(self._policy.replays_tool, self.tools_around(last)))

    def runs_the_graph(self, stretch: _Stretch) -> bool:
        invocation = stretch.invocation
        if invocation.kind == "continue":
            return bool(stretch.made) or self._failed_or_asked(invocation.first - 1)
        return invocation.kind != "attach"

    def pause_point(self, made: list[int]) -> PausePoint | None:
        """Returns where a pause, a branch or a stop ended these snapshots. None if the graph ended by itself."""
        if not made or self._failed_or_asked(made[-1]):
            return None
        last = self._run.outline[made[-1]]
        counts = Counter(self._run.outline[index].task for index in made)
        if last.task is None:
            return PausePoint(own=counts[None], inner={}) if last.next else None
        under_way = [item for item in latest_snapshots(self._run, made[-1]) if item.task and counts[item.task]]
        callers = {item.parent_task for item in under_way}
        innermost = [item for item in under_way if item.task not in callers]
        inner = {(tuple(item.path), tuple(item.sends)): counts[item.task] for item in innermost}
        return PausePoint(own=counts[None], inner=inner)

    def tools_around(self, index: int) -> set[str]:
        """Returns the names of the tools whose subagent made this snapshot."""
        namespace = self._run.outline[index].task
        if namespace is None:
            return set()
        tools = [tool for task in self._run.all_tasks() for tool in task.tools]
        return {tool.name for tool in tools if namespace.startswith(tuple(tool.entered))}

    def _unfinished_at(self, index: int) -> list[UnfinishedStep]:
        return [unfinished for unfinished in self._run.unfinished_steps if unfinished.last == index]

    def _has_failed(self, index: int) -> bool:
        unfinished_steps = self._unfinished_at(index)
        return any(unfinished.error and not was_stopped(unfinished) for unfinished in unfinished_steps) and not any(
            unfinished.interrupts for unfinished in unfinished_steps
        )

    def _failed_or_asked(self, index: int) -> bool:
        """Returns whether the step after this snapshot ended with an error or an interrupt of the graph's own."""
        unfinished_steps = [
            unfinished
            for unfinished in self._unfinished_at(index)
            if not unfinished.is_carried and not was_stopped(unfinished)
        ]
        return any(unfinished.error or unfinished.interrupts for unfinished in unfinished_steps)


def _model_settings(invocation: Invocation) -> tuple[Any, ...]:
    """Returns an invocation's model, and its changes other than those that are used up by one call."""
    lasting = [change for change in invocation.request_changes if not change.is_for_one_call]
    return invocation.endpoint and invocation.endpoint.uncalled(), lasting


class _RunRepeater:
    """Carries out a run's script. `new` is the run that it writes, once that exists."""

    def __init__(self, session: Session, old: Run, request: Replay) -> None:
        assert session.whole_replay is not None
        self._session, self._whole_replay, self._old, self._request = session, session.whole_replay, old, request
        self._script = _Script(old, RunPolicy.for_calls(request.options))
        self.new: Run | None = None

    def repeat(self) -> None:
        self._fit_table()
        if self._session.graph is None:  # only now that the graph is imported is its import time known
            self._whole_replay.rules.now = clock_now(self._target(self._old.invocations[-1]))
        for stretch in self._script.stretches():
            if self._has_stopped():
                return
            for snapshot in stretch.unseen:
                self._copy_snapshot(stretch.invocation, snapshot)
            if self._script.runs_the_graph(stretch):
                self._run_through(stretch)
            for snapshot in stretch.edits:
                if not self._has_stopped():
                    self._edit(stretch.invocation, snapshot)

    def _has_stopped(self) -> bool:
        return self.new is not None and self.new.status == "stopped"

    def _fit_table(self) -> None:
        """Sets which classes the recording's values may be deserialized as, which depends on the graph."""
        old, first = self._old, self._old.invocations[0]
        definition = self._session.definition(self._target(first))
        if definition.module:
            old.note_loaded_as(definition.module.__name__)
        if holds_foreign_data(old):
            old.table.classes = set()
            settings = GraphSettings.without_calls(definition)
            settings.context, settings.config = old.view(first.context), old.view(first.config) or {}
            settings.thread_id = thread_id_of(old)
            with load(definition, as_served(settings, definition.target)) as loaded:
                old.table.classes = declared_classes(loaded.graph)

    # Settings

    def _target(self, invocation: Invocation) -> Target | None:
        return self._request.cursor.target or invocation.target or self._old.invocations[-1].target

    def _options(self, invocation: Invocation) -> Options:
        given, recorded = self._request.options, RecordedSettings(self._old, self._session.live, needed=True)
        endpoint = given.endpoint or (None if invocation.foreign else invocation.endpoint)
        if endpoint is None and given.replays_models and invocation.endpoint:
            endpoint = uncalled_endpoint(self._session.definition(self._target(invocation)), invocation.endpoint)
        return replace(
            given,
            context=recorded.setting("context", given.context, invocation.context),
            config=recorded.setting("config", given.config, invocation.config),
            call_config=recorded.call_config(given.call_config or {}, invocation.call_config),
            endpoint=endpoint,
            offline=endpoint is None and invocation.endpoint is None,
            request_changes=invocation.request_changes,
            max_steps=given.max_steps + len(self._old.snapshots),
        )

    def _cursor(self, invocation: Invocation) -> Cursor:
        assert self.new is not None
        return Cursor(self.new.id, target=self._target(invocation))

    def _value(self, ref: Ref, before: int, task: str | None = None) -> Any:
        """Returns a recorded input or edit, with its message ids changed to those of the new run."""
        old, new = self._old, self.new
        value = restore_value(old.table, "A recorded input", ref)
        earlier = old.indexes_in(task, end=before)
        if new is None or not earlier or not new.snapshots:
            return value
        now = new.snapshots[-1] if task else new.snapshots[new.indexes_in(None, end=len(new.snapshots))[-1]]
        return with_ids(value, id_changes(old.table, old.snapshots[earlier[-1]].state, new.table, now.state))

    # Repeating each action

    def _run_through(self, stretch: _Stretch) -> None:
        """Runs a stretch. Where the recording was continued after a failure, so is the replay if it fails too."""
        invocation, options = stretch.invocation, self._options(stretch.invocation)
        self._whole_replay.pause_point, self._whole_replay.is_from_nothing = (
            self._script.pause_point(stretch.made),
            invocation.is_from_nothing,
        )
        started = started_at(self._old, invocation)
        self._whole_replay.clock_offset = time.time() - started if started else 0
        count_before = len(self.new.snapshots) if self.new else 0
        self.new = self._invoke(invocation, options)
        for _ in range(stretch.retries):
            if self.new.status != "failed":
                return
            self._whole_replay.pause_point = self._script.pause_point(
                stretch.made[len(self.new.snapshots) - count_before :]
            )
            self.new = continue_run(self._session, Continue(self._cursor(invocation), options=options))

    def _invoke(self, invocation: Invocation, options: Options) -> Run:
        session = self._session
        given = self._value(invocation.input, invocation.first) if invocation.input else None
        if invocation.kind in ("start", "turn"):
            given = _with_message_ids(given, next(self._inputs_of(invocation), None))
        if self.new is None:
            return start(session, Start(self._target(invocation), input=given, options=options))
        request = Continue(self._cursor(invocation), options=options)
        if invocation.kind == "resume":
            if not self.new.outcome.interrupts:  # it was asked before the recording began
                self.new = continue_run(session, request)
            request.answer = Answer(self._answer(invocation, given))
        elif invocation.kind != "continue":
            request.input = given
        return continue_run(session, request)

    def _inputs_of(self, invocation: Invocation) -> Iterator[Snapshot]:
        """Yields the snapshot that the invocation's input made. Copied state may come before it."""
        places = range(invocation.first, min(invocation.first + 3, len(self._old.snapshots)))
        return (self._old.snapshots[at] for at in places if self._old.outline[at].source == "input")

    def _answer(self, invocation: Invocation, given: Any) -> Any:
        """Returns a recorded answer with its interrupt ids changed to those of the new run."""
        assert self.new is not None
        asked, now = self._old.question_at(invocation.first - 1), self.new.question_at(len(self.new.snapshots) - 1)
        pairs = zip(asked.interrupts if asked else [], now.interrupts if now else [], strict=False)
        ids = {old.id: new.id for old, new in pairs}
        if isinstance(given, dict) and given and given.keys() <= ids.keys():
            return {ids[id]: answer for id, answer in given.items()}
        return given

    def _edit(self, invocation: Invocation, snapshot: Snapshot) -> None:
        assert snapshot.edit is not None
        update = {name: self._value(ref, snapshot.index, snapshot.task) for name, ref in snapshot.edit.update.items()}
        if item := snapshot.edit.store:
            value = self._value(item.value, snapshot.index, snapshot.task) if item.value else None
            edit = Edit("put" if item.value else "delete", namespace=item.labels, key=item.key, value=value)
            self.new = apply_edit(self._session, ApplyEdit(self._cursor(invocation), edit, self._options(invocation)))
        elif update:
            request = ApplyEdit(
                self._cursor(invocation),
                Edit("update", value=_with_message_ids(update, snapshot)),
                self._options(invocation),
            )
            try:
                self.new = apply_edit(self._session, request)
            except CallBlocked:  # a router or a reducer calls a model or a tool, and an edit's calls are not recorded
                if snapshot.task:
                    raise
                self._copy_snapshot(invocation, snapshot)

    def _copy_snapshot(self, invocation: Invocation, snapshot: Snapshot) -> None:
        """Copies a snapshot that cannot be recomputed into the new run."""
        store, old, new = self._session.store, self._old, self.new or self._begin_unseen(invocation)
        self._whole_replay.has_copied_state = True
        copy = from_json(Snapshot, to_json(snapshot))
        new.table.take(old.table, refs_in(to_json(copy).decode()))
        if copy.task:
            _move_to_its_call(copy, new)
        earlier = new.indexes_in(copy.task, end=len(new.snapshots))
        before = new.snapshots[earlier[-1]].state if earlier else {}
        copy.changes = changes_between(new.table, before, copy.state, {}, lambda name: "unknown")
        copy.index, copy.invocation = len(new.snapshots), len(new.invocations) - 1
        with store.one_transaction():
            store.summary(old.id)  # raises if the source is deleted, which may have taken the shared values with it
            store.add_snapshot(new, copy)
        store.set_outcome(new, Outcome("paused" if copy.next or copy.task else "done"))
        self.new = new

    def _begin_unseen(self, invocation: Invocation) -> Run:
        """Stores an empty new run, for a recording that begins with state from outside it."""
        old = self._old
        new = new_run(old.graph, old.prompt)
        new.name, new.outcome = f"replay of {old.id}", Outcome("paused")
        attached = replace(invocation, kind="attach", first=0, input=None, target=self._target(invocation))
        attached.watched, attached.foreign, attached.has_foreign_data = False, False, old.table.classes is not None
        new.table.take(old.table, refs_in(to_json(attached).decode()))
        new.invocations.append(attached)
        self._session.store.create(new, source=old.id)
        return new


def _with_message_ids(given: Any, made: Snapshot | None) -> Any:
    """Gives the messages of an input or update the ids that they got in the recording, unless readings have those."""
    if made is None or made.readings or not isinstance(given, dict):
        return given
    given = dict(given)
    for change in (change for change in made.changes if change.messages and change.field in given):
        written = given[change.field]
        items = list(written) if isinstance(written, list) else [written]
        ids = [item.get("id") if isinstance(item, dict) else getattr(item, "id", None) for item in items]
        own = set(ids)
        generated = [id for id in change.added if id not in own]
        lacking = [position for position, id in enumerate(ids) if id is None]
        if lacking and len(lacking) == len(generated):
            for position, id in zip(lacking, generated, strict=True):
                items[position] = to_message(items[position]).model_copy(update={"id": id})
            given[change.field] = items
    return given


def _move_to_its_call(snapshot: Snapshot, new: Run) -> None:
    """Moves a copied snapshot to the new run's subgraph call, whose namespace holds another task id."""
    for other in latest_snapshots(new, len(new.snapshots) - 1):
        if (other.path, other.sends) == (snapshot.path, snapshot.sends) and snapshot.checkpoint and other.checkpoint:
            snapshot.task, snapshot.checkpoint.parents = other.task, other.checkpoint.parents
