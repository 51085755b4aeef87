"""Makes one call of a graph with a recorder attached, and stores how the call ended."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.store.base import BaseStore
from langgraph.types import Command

from statereel.codec.encoder import Encoder
from statereel.codec.http_messages import request_data, request_digests
from statereel.compat.http import Request
from statereel.compat.interceptor import CallAnswer, Missed
from statereel.compat.loop import Loop, RestoringSaver
from statereel.compat.names import NODE_KEY
from statereel.compat.task_context import current_context, intercepted_by
from statereel.errors import StoreError
from statereel.execution.request_changer import Changes, RequestChanger
from statereel.execution.restore import cache_after, checkpoint_at, outlasts_its_step, restore_value
from statereel.execution.session import PausePoint, Session
from statereel.execution.store_overlay import StoreOverlays
from statereel.loading.default_store import SuppliedStore, leave_for_next_run
from statereel.loading.definition import Definition
from statereel.loading.endpoint_model import NamedModel
from statereel.loading.load import GraphSettings, LoadedGraph
from statereel.model.calls import Decided, HttpCall, ModelCall
from statereel.model.continuation import RunPolicy, thread_id_of
from statereel.model.graph import TargetInfo
from statereel.model.messages import text_of
from statereel.model.misses import miss_failure
from statereel.model.model_calls import scope_of
from statereel.model.records import Failure, InvocationKind, Outcome, Snapshot, UnfinishedStep, stopped
from statereel.model.request_changes import Scope
from statereel.model.requests import Options
from statereel.model.run import Position, Run, TaskPlace, checkpoint_of
from statereel.model.values import Ref, Values
from statereel.project.endpoints import OPENAI_KEY
from statereel.recording.call_recorder import OpenCall
from statereel.recording.clock_readings import ReadingSource
from statereel.recording.failures import Stopped, failure_of, own_fault
from statereel.recording.steps import NamespaceRecorder
from statereel.replay.answers import AnswerFinder
from statereel.replay.matching import RecordedAnswers
from statereel.replay.outside_steps import stand_in_keys, while_loading
from statereel.replay.replayer import RecordedReadings, Replayer

_DEFAULT_RECURSION_LIMITS = 9_999  # from here up a limit is LangGraph's or create_agent's, not the author's


@dataclass
class GraphCall:
    """Everything about one call of a graph. `invoke.py` puts it together."""

    definition: Definition
    loaded: LoadedGraph
    info: TargetInfo
    settings: GraphSettings
    """The settings as the user gave them."""
    served: GraphSettings
    """The settings as the graph gets them."""
    options: Options
    policy: RunPolicy
    guide: str | None
    kind: InvocationKind = "continue"
    input: Any = None
    """What the graph's `invoke` gets."""
    decided: list[Decided] = field(default_factory=list)
    """The user's choices for calls that had no recorded answer."""
    answers_from: str | None = None
    """The id of a run from another family whose recorded answers may be used too."""
    source: str | None = None
    """The id of the run that the call continues from."""
    shown: Any = None
    """The input or the answer, as it is recorded."""
    accepts_nearest: bool = False
    """Whether a call with no recorded answer gets the nearest one that is left."""
    sampled: tuple[Scope, Ref] | None = None
    """A model call that gets an experiment's sample in place of being made, and that reply."""
    needs_own_keys: bool = False
    """Whether the graph's own model will be used afterwards, so that it must not be built with a stand-in key."""

    @property
    def swap(self) -> NamedModel | None:
        """The model that answers each call in place of the graph's own. A factory that takes one uses it itself."""
        return None if self.definition.takes_model else self.settings.model

    @property
    def secret(self) -> str | None:
        """The key that must not be recorded, although an error may quote it."""
        named = self.settings.model.api_key if self.settings.model else None
        return named or self.options.api_key or os.environ.get(OPENAI_KEY)

    @property
    def may_call_a_model(self) -> bool:
        """Whether models are live, or the user chose to make a missed model call for real."""
        is_chosen = any(item.how == "live" and isinstance(item.call, ModelCall) for item in self.decided)
        return is_chosen or not self.policy.replays_models


class Runner(RequestChanger):
    """A recorder that also steers: it gives each graph and subgraph its starting checkpoint, and pauses or stops it."""

    def __init__(self, session: Session, run: Run, position: Position, call: GraphCall) -> None:
        changes = Changes(call.settings.request_changes, call.swap)
        super().__init__(run.table, position, len(run.snapshots), changes, call.secret)
        self._store, self._run, self._options, self._progress = session.store, run, call.options, session.progress
        self._handoffs, self._sampled = _handoffs(position), call.sampled
        self.saver = RestoringSaver(self._checkpoint)
        self.overlays: StoreOverlays | None = None
        self.replayer: Replayer | None = None
        self.pause_point: PausePoint | None = None
        self._over_the_limit: Failure | None = None
        self.other_threads: set[threading.Thread] = set()
        """The threads that existed before this call, and may be running another graph."""

    def _checkpoint(self, ns: str) -> CheckpointTuple | None:
        with self.lock:
            # A namespace that is still open is a subgraph whose node is being retried.
            pending = self.namespaces[ns].pending_writes() if ns in self.namespaces else None
            found: CheckpointTuple | None = self.guarded(checkpoint_at, self.position, ns, pending)
        self._stop_on_fault()
        return found

    def _stop_on_fault(self) -> None:
        if self.fault:
            raise Stopped(own_fault(self.fault))

    def replay_with(self, replayer: Replayer) -> None:
        self.replayer, self.is_replaying = replayer, True
        self.answers_models = replayer.answers_models or self._sampled is not None

    def answer(self, opened: OpenCall | None, sent: Any = None) -> CallAnswer | None:
        if self.replayer is None:
            return None
        if self._sampled and opened and isinstance(opened.call, ModelCall):
            (scope, reply), task = self._sampled, opened.task
            with self.lock:
                own = scope_of(self.place_of(task.record.id, opened.metadata), task.record, opened.call)
                if self.is_covered(scope, own, task):
                    self.replayer.give_sampled(opened.call, reply)
        return self.replayer.answer(opened, sent)

    # Replaying

    def source_of_readings(self, place: TaskPlace, task_number: int | None) -> ReadingSource:
        found = self.guarded(self.replayer.source_of_readings, (place, task_number)) if self.replayer else None
        return found or ReadingSource()

    def note_real_reply(self, reply: BaseMessage) -> None:
        if self.replayer:
            self.replayer.new_ids.note_reply(vars(reply))

    def note_unlogged_reading(self, source: str, value: Any) -> None:
        if self.replayer and source == "uuid":
            self.replayer.new_ids.outside_nodes.add(value)

    def claims_this_thread(self) -> bool:
        """Returns whether a call on this thread counts as the graph's. A node may hand work even to an older thread."""
        if threading.current_thread() not in self.other_threads:
            return self.is_in_a_node or self.is_replaying
        is_in_another_graph = NODE_KEY in ((var_child_runnable_config.get() or {}).get("metadata") or {})
        return (self.is_in_a_node or self.is_replaying) and not is_in_another_graph

    def owns_this_thread(self) -> bool:
        return self.is_in_a_node and (
            current_context().interceptor is self or threading.current_thread() not in self.other_threads
        )

    def before_applying(self, observer: NamespaceRecorder) -> None:
        """Keeps a step with a missed call from being applied, even if its node caught the exception."""
        if self.replayer is None:
            return
        for task in observer.loop.tasks():
            self.replayer.check_writes(task.id, task.writes)
            if self.open_task(task.id).has_missed:
                raise Missed(lambda: True)

    def overlay_for(self, store: BaseStore) -> BaseStore | None:
        return self.overlays.overlay_for(store) if self.overlays else None

    @property
    def has_store_overlay(self) -> bool:
        return self.overlays is not None

    def observe(self, loop: Loop) -> NamespaceRecorder | None:
        if self not in self.active:
            return None  # a thread that outlived the call
        if self.overlays and loop.has_checkpointer:
            loop.save_to(self.saver)  # a graph that a node calls may have the program's own
        observer = super().observe(loop)
        assert observer is not None
        if observer.address.is_restored:  # any other would start from its input again, and pause at the same place
            loop.pause_before(self._options.pause_before)
            loop.forget_dropped_channels()
        if observer.last and not self.position.is_current(checkpoint_of(observer.last).parents):
            loop.start_anew()
        return observer

    def before_step(self, observer: NamespaceRecorder) -> None:
        self._stop_on_fault()
        if command := self._handoffs.pop(observer.address.ns, None):
            raise ParentCommand(command)
        if observer.last and not observer.last.next and observer.checkpoint_id == checkpoint_of(observer.last).id:
            return  # it is about to finish
        if self.pause_point and self.pause_point.is_reached(self.namespaces[""], observer):
            raise GraphInterrupt()
        limit, stop = self._options.max_steps, self._progress.stop
        if observer.steps >= limit and not self._over_the_limit:
            advice = "Continue to run more, or raise the limit with --max-steps or in the app's settings."
            self._over_the_limit = Failure("StepLimit", f"Stopped at the limit of {limit:,} steps.", advice=advice)
        if reason := self._over_the_limit or next(iter(stop), None):
            raise Stopped(reason)

    def keep(self, snapshot: Snapshot) -> None:
        self._store.add_snapshot(self._run, self.as_stored(snapshot))

    def as_stored(self, snapshot: Snapshot) -> Snapshot:
        snapshot.invocation = len(self._run.invocations) - 1
        for task in snapshot.tasks:
            task.id = ""  # only a step that did not finish needs it
        return snapshot

    def add(self, snapshot: Snapshot) -> None:
        super().add(snapshot)
        if snapshot.task is None and snapshot.source == "step":  # its subgraph calls are over
            self.position.latest = {ns: last for ns, last in self.position.latest.items() if outlasts_its_step(ns)}
        self._progress.snapshot(snapshot)


def _handoffs(position: Position) -> dict[str, Command]:
    """Returns, by namespace, the recorded Command with which a subgraph ended, so that its step need not run again."""
    found = {}
    for ns, snapshot in position.latest.items():
        handoff, saved, table = snapshot.handoff, checkpoint_of(snapshot), snapshot.table
        if handoff and position.is_current(saved.parents) and not saved.restarts:
            found[ns] = Command(
                graph=handoff.graph,
                update=[(key, restore_value(table, f"The update of {key}", ref)) for key, ref in handoff.update]
                or None,
                goto=[restore_value(table, "A Send payload", ref) for ref in handoff.goto],
            )
    return found


class TokenHandler(BaseCallbackHandler):
    """Passes on a model's text as it arrives. LangChain streams only to a handler with the two `tap_` methods."""

    run_inline = True

    def __init__(self, sink: Callable[[str], None]) -> None:
        self._sink = sink

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        message = getattr(kwargs.get("chunk"), "message", None)
        if text := text_of(message.content) if message is not None else str(token):
            self._sink(text)

    def tap_output_iter(self, run_id: UUID, output: Iterator[Any]) -> Iterator[Any]:
        return output

    def tap_output_aiter(self, run_id: UUID, output: Any) -> Any:
        return output


def record_call(session: Session, run: Run, position: Position, call: GraphCall) -> Run:
    """Calls the graph from `position`, and records into `run`. An error in the graph becomes the run's outcome."""
    session.progress.started(run)
    runner = Runner(session, run, position, call)
    if isinstance(call.loaded.store, SuppliedStore) and call.policy.keeps_supplied_store:
        leave_for_next_run(call.definition, call.loaded.store)
    try:
        outcome = call_graph(session, run, call, runner)
    except KeyboardInterrupt:
        _finish(session, run, runner, Outcome("stopped", error=stopped("Stopped from the keyboard.")))
        raise
    _finish(session, run, runner, outcome)
    return run


def call_graph(session: Session, run: Run, call: GraphCall, runner: Runner) -> Outcome | None:
    """Calls the graph with the runner attached, and returns how that ended. None means that the runner failed."""
    loaded, policy, position = call.loaded, call.policy, runner.position
    if policy.has_store_overlay:
        runner.overlays = StoreOverlays(loaded.store, call.settings.memory or [])
    runner.other_threads = set() if session.is_alone else set(threading.enumerate())
    runner.pause_point = session.whole_replay.pause_point if session.whole_replay else None
    runner.sends_whole_history = (
        policy.has_store_overlay or runner.changes_requests or any(item.has_edit for item in run.outline)
    )
    continues_a_miss = position.unfinished_step and position.unfinished_step.miss and not policy.is_rerun
    if policy.replays_anything or continues_a_miss or call.sampled:
        runner.replay_with(_replayer(session, run, call, runner))
    # A node's cached result was made with another request, or by another model.
    cache = cache_after(run, loaded.graph.cache) if not runner.changes_requests else None
    graph = loaded.graph.copy({"checkpointer": runner.saver, "store": loaded.store, "cache": cache})
    config = _config(session, call, runner)
    needs_keys = call.needs_own_keys or (call.may_call_a_model and not call.swap)
    try:
        with runner, intercepted_by(runner), stand_in_keys(not needs_keys):
            # The recorder saves each step itself, so LangGraph need not build checkpoints on the way.
            output = loaded.call(graph, call.input, config, context=call.served.context, durability="exit")
    except Missed:
        outcome = None
    except BaseExceptionGroup as group:
        if group.subgroup(Missed):  # a task group wraps what its tasks raise
            outcome = None
        elif isinstance(group, Exception):
            outcome = Outcome("failed", error=failure_of(group, secret=call.secret))
        else:
            raise
    except (Exception, SystemExit) as error:
        failure = failure_of(error, secret=call.secret)
        outcome = Outcome("stopped" if isinstance(error, Stopped) else "failed", error=failure)
    else:
        outcome = runner.guarded(runner.returned, output)
    if runner.replayer and runner.replayer.miss:  # even if the graph caught it
        outcome = Outcome("stopped", error=miss_failure(run, runner.replayer.miss))
    return outcome


def _replayer(session: Session, run: Run, call: GraphCall, runner: Runner) -> Replayer:
    """Builds the Replayer that gives this call's models and tools their recorded answers."""
    whole_replay, clock = session.whole_replay, run.invocations[-1].clock
    assert clock is not None
    sources = [call.source, run.invocations[-1].answers_from]
    answers = (whole_replay and whole_replay.answers) or RecordedAnswers(
        session.load_family, run, sources, call.loaded.graph, whole_replay.rules if whole_replay else clock
    )
    rules, on_load = answers.matcher.rules, while_loading(call.definition.target)
    rules.new_ids.outside_nodes |= on_load.ids
    rules.read_the_clock_on_load = on_load.has_read_the_clock
    answers.resume(run, runner.position.unfinished_step)
    if whole_replay:
        whole_replay.answers, readings = answers, whole_replay.readings
        run.table.modules = whole_replay.source.table.modules  # the answers name classes as the source did
    else:

        def same_thread() -> list[Run]:
            """Returns the earlier runs of this thread. On another thread, a reused id would name two things."""
            line = answers.own_line if call.policy.replays_anything else []
            return [other for other in line if thread_id_of(other) == thread_id_of(run)]

        readings = RecordedReadings(same_thread, lambda: answers.timeline)
    readings.resume(run, answers.last_try)
    store = call.loaded.store
    # A replayed tool's puts are repeated only into an overlay or a supplied store, never into a real one.
    own_store = store if call.policy.has_store_overlay or isinstance(store, SuppliedStore) else None
    accept = call.accepts_nearest or bool(whole_replay and whole_replay.accept)
    finder = AnswerFinder(runner, run, answers, call.decided, call.policy, accept=accept)
    call.loaded.server.is_recorded = partial(_is_recorded, answers, runner)
    return Replayer(finder, own_store, readings, clock_offset=whole_replay.clock_offset if whole_replay else 0)


def _is_recorded(answers: RecordedAnswers, runner: Runner, request: Request) -> bool:
    """Returns whether a request to the graph's own Agent Server has a recorded answer left.

    If not, it is no miss: the server's stand-in answers it, and does nothing real.
    """
    table = Values()
    call = HttpCall(urlsplit(request.url).hostname or "", Encoder(table).put(request_data(request), "request"))
    call.digests = request_digests(request)
    with runner.lock:
        found = answers.nearest(table, call, node="")
        return found is not None and answers.matcher.is_exact(table, call, found) and answers.is_left(found)


def _config(session: Session, call: GraphCall, runner: Runner) -> RunnableConfig:
    """Returns the call's RunnableConfig, with the runner among its callbacks."""
    own: RunnableConfig = {"callbacks": [runner]}
    if session.progress.token:
        own = {"callbacks": [runner, TokenHandler(session.progress.token)]}
    config = call.served.runnable_config()
    config["callbacks"] = merge_configs({"callbacks": config.get("callbacks")}, own)["callbacks"]
    limit = (call.loaded.graph.config or {}).get("recursion_limit", _DEFAULT_RECURSION_LIMITS)
    if call.options.max_steps >= limit >= _DEFAULT_RECURSION_LIMITS:
        config.setdefault("recursion_limit", call.options.max_steps + 2)
    return config


def ending_of(run: Run, runner: Runner, outcome: Outcome | None) -> tuple[Outcome, UnfinishedStep | None]:
    """Returns a call's complete outcome, and its unfinished step if it has one. Pass None if the recorder failed."""
    unfinished = None
    if outcome and outcome.status != "done":
        unfinished = runner.guarded(runner.unfinished_step, outcome.error, outcome.status == "failed")
    if isinstance(runner.fault, StoreError):
        raise runner.fault
    if runner.fault:
        outcome = Outcome("stopped", error=own_fault(runner.fault))
        unfinished = UnfinishedStep(len(run.snapshots) - 1, error=outcome.error)
    assert outcome is not None
    if unfinished:
        unfinished.miss = runner.replayer.miss if runner.replayer and not runner.fault else None
        outcome.interrupts = unfinished.interrupts
    return outcome, unfinished


def _finish(session: Session, run: Run, runner: Runner, outcome: Outcome | None) -> None:
    """Stores the outcome and any unfinished step."""
    try:
        outcome, unfinished = ending_of(run, runner, outcome)
    except StoreError as error:
        with suppress(StoreError):
            session.store.set_outcome(run, Outcome("stopped", error=Failure("StoreError", str(error))))
        raise
    with runner.lock, session.store.writing(run):
        if unfinished:
            session.store.add_record(run, unfinished)
        session.store.set_outcome(run, outcome)
