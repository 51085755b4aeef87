"""A recorder that also steers: it hands each graph its starting point, and pauses and stops it."""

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
from statereel.compat.loop import Loop, RestoringSaver
from statereel.compat.names import NODE_KEY
from statereel.compat.patches.install import install
from statereel.compat.task_context import here, surrounded_by
from statereel.compat.watcher import Given, Missed
from statereel.errors import StoreError
from statereel.execution.restore import cache_after, checkpoint_at, outlasts_its_step, revive_named
from statereel.execution.session import Cut, Progress, Session
from statereel.execution.store_overlay import Shield
from statereel.loading.default_store import SuppliedStore, leave_for_next_run
from statereel.loading.definition import Definition
from statereel.loading.load import Loaded, Settings
from statereel.model.calls import Decided, HttpCall, ModelCall
from statereel.model.continuation import RunPolicy, thread_id_of
from statereel.model.graph import TargetInfo
from statereel.model.messages import text_of
from statereel.model.misses import miss_failure
from statereel.model.records import Failure, Halt, InvocationKind, Outcome, Snapshot, stopped
from statereel.model.requests import Options
from statereel.model.run import Place, Position, Run, checkpoint_of
from statereel.model.values import Values
from statereel.recording.call_recorder import OpenCall
from statereel.recording.clock_readings import Source
from statereel.recording.failures import Stopped, failure_of, own_fault
from statereel.recording.recorder import Recorder
from statereel.recording.steps import Lane
from statereel.replay.answers import Finder
from statereel.replay.matching import Library
from statereel.replay.outside_steps import stand_in_keys, while_loading
from statereel.replay.replayer import RecordedReadings, Replayer
from statereel.storage import Store

# Which of a run's snapshots an action can start from. A long run has few such, and only those are read.


# A recorder that also steers: it hands each graph its starting point, and pauses and stops it.


class Driver(Recorder):
    def __init__(
        self, store: Store, run: Run, position: Position, options: Options, progress: Progress, secret: str | None
    ) -> None:
        super().__init__(run.table, position, count=len(run.snapshots), secret=secret)
        self._store, self._run, self._options, self._progress = store, run, options, progress
        self._handoffs = _handoffs(position)
        self.saver = RestoringSaver(self._checkpoint)
        self.shield: Shield | None = None
        self.replayer: Replayer | None = None
        self.cut: Cut | None = None
        self.other_threads: set[threading.Thread] = set()
        """Those that were there before it, and may be running another graph."""

    def __enter__(self) -> "Driver":
        install()
        self.active.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.active.discard(self)

    def _checkpoint(self, ns: str) -> CheckpointTuple | None:
        with self.lock:
            # A lane that is still open is a subgraph whose node is being retried.
            pending = self.lanes[ns].pending_writes() if ns in self.lanes else None
            found: CheckpointTuple | None = self.guarded(checkpoint_at, self.position, ns, pending)
        self._stop_on_fault()
        return found

    def _stop_on_fault(self) -> None:
        if self.fault:
            raise Stopped(own_fault(self.fault))

    def replay_with(self, replayer: Replayer) -> None:
        self.replayer, self.is_replaying, self.answers_models = replayer, True, replayer.answers_models

    def answer(self, opened: OpenCall | None, sent: Any = None) -> Given | None:
        return self.replayer.answer(opened, sent) if self.replayer else None

    def source_of_readings(self, place: Place, task_number: int | None) -> Source:
        found = self.guarded(self.replayer.source_of_readings, (place, task_number)) if self.replayer else None
        return found or Source()

    def note_real_reply(self, reply: BaseMessage) -> None:
        if self.replayer:
            self.replayer.new_ids.note_reply(vars(reply))

    def note_untaped(self, source: str, value: Any) -> None:
        if self.replayer and source == "uuid":
            self.replayer.new_ids.outside_nodes.add(value)

    def claims_this_thread(self) -> bool:
        """A node may have handed work to any thread through a queue, also to one that is older than this call."""
        if threading.current_thread() not in self.other_threads:
            return self.is_in_a_node or self.is_replaying
        is_in_another_graph = NODE_KEY in ((var_child_runnable_config.get() or {}).get("metadata") or {})
        return (self.is_in_a_node or self.is_replaying) and not is_in_another_graph

    def owns_this_thread(self) -> bool:
        return self.is_in_a_node and (here().watcher is self or threading.current_thread() not in self.other_threads)

    def before_applying(self, observer: Lane) -> None:
        """A node may have caught even what a miss raises."""
        if self.replayer is None:
            return
        for task in observer.loop.tasks():
            self.replayer.check_writes(task.id, task.writes)
            if self.open_task(task.id).has_missed:
                raise Missed(lambda: True)

    def stand_in_for(self, store: BaseStore) -> BaseStore | None:
        return self.shield.stand_in_for(store) if self.shield else None

    @property
    def is_shielding(self) -> bool:
        return self.shield is not None

    def observe(self, loop: Loop) -> Lane | None:
        if self not in self.active:
            return None  # a thread that outlived the call
        if self.shield and loop.has_checkpointer:
            loop.save_to(self.saver)  # a graph that a node calls may have the program's own
        lane = super().observe(loop)
        assert lane is not None
        if lane.address.is_restored:  # any other would start from its input again, and pause at the same place
            loop.pause_before(self._options.pause_before)
            loop.forget_dropped_channels()
        if lane.last and not self.position.is_current(checkpoint_of(lane.last).parents):
            loop.start_anew()
        return lane

    def before_step(self, observer: Lane) -> None:
        self._stop_on_fault()
        if command := self._handoffs.pop(observer.address.ns, None):
            raise ParentCommand(command)
        if observer.last and not observer.last.next and observer.checkpoint_id == checkpoint_of(observer.last).id:
            return  # it is about to finish
        if self.cut and self.cut.is_reached(self.lanes[""], observer):
            raise GraphInterrupt()
        limit, stop = self._options.max_steps, self._progress.stop
        if observer.steps >= limit and not stop:
            advice = "Continue to run more, or raise the limit with --max-steps or in the app's settings."
            stop.append(Failure("StepLimit", f"Stopped at the limit of {limit:,} steps.", advice=advice))
        if stop:
            raise Stopped(stop[0])

    def keep(self, snapshot: Snapshot) -> None:
        snapshot.invocation = len(self._run.invocations) - 1
        for task in snapshot.tasks:
            task.id = ""  # only a step that did not finish needs it
        self._store.add_snapshot(self._run, snapshot)

    def add(self, snapshot: Snapshot) -> None:
        super().add(snapshot)
        if snapshot.task is None and snapshot.source == "step":  # its subgraph calls are over
            self.position.latest = {ns: last for ns, last in self.position.latest.items() if outlasts_its_step(ns)}
        self._progress.snapshot(snapshot)


def _handoffs(position: Position) -> dict[str, Command]:
    """Going on from a subgraph's last step hands over its recorded command, so that the step need not run again."""
    found = {}
    for ns, snapshot in position.latest.items():
        handoff, saved, table = snapshot.handoff, checkpoint_of(snapshot), snapshot.table
        if handoff and position.is_current(saved.parents) and not saved.restarts:
            found[ns] = Command(
                graph=handoff.graph,
                update=[(key, revive_named(table, f"The update of {key}", ref)) for key, ref in handoff.update] or None,
                goto=[revive_named(table, "A Send payload", ref) for ref in handoff.goto],
            )
    return found


class Tokens(BaseCallbackHandler):
    """Passes on a model's text as it comes. The two `tap_` methods are what makes models stream."""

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


_DEFAULT_RECURSION_LIMITS = 9_999  # from here up a limit is LangGraph's or create_agent's, not the author's


@dataclass
class Call:
    definition: Definition
    loaded: Loaded
    info: TargetInfo
    settings: Settings
    """As the person gave them."""
    served: Settings
    """As the graph gets them."""
    options: Options
    policy: RunPolicy
    guide: str | None
    kind: InvocationKind = "continue"
    input: Any = None
    """What `invoke` gets."""
    decided: list[Decided] = field(default_factory=list)
    answers_from: str | None = None
    source: str | None = None
    """The run that it goes on from."""
    shown: Any = None
    """The input or the answer, as it is recorded."""

    @property
    def may_call_a_model(self) -> bool:
        """Whether models are live, or the user chose to make a missed model call for real."""
        is_chosen = any(item.how == "live" and isinstance(item.call, ModelCall) for item in self.decided)
        return is_chosen or not self.policy.replays_models


def record_call(session: Session, run: Run, position: Position, call: Call) -> Run:
    loaded, policy = call.loaded, call.policy
    session.progress.started(run)
    driver = Driver(session.store, run, position, call.options, session.progress, call.settings.api_key)
    if policy.has_store_overlay:
        driver.shield = Shield(loaded.store, call.settings.memory or [])
    driver.other_threads = set() if session.is_alone else set(threading.enumerate())
    driver.cut = session.repeat.cut if session.repeat else None
    driver.sends_whole_history = policy.has_store_overlay or any(item.has_edit for item in run.outline)
    if policy.replays_anything or (position.halt and position.halt.miss and not policy.is_rerun):
        driver.replay_with(_replayer(session, run, call, driver))
    cache = cache_after(run, loaded.graph.cache)
    graph = loaded.graph.copy({"checkpointer": driver.saver, "store": loaded.store, "cache": cache})
    if isinstance(loaded.store, SuppliedStore) and policy.keeps_supplied_store:
        leave_for_next_run(call.definition, loaded.store)
    config = _config(session, call, driver)
    try:
        with driver, surrounded_by(driver), stand_in_keys(not call.may_call_a_model):
            # The recorder saves each step itself, so LangGraph need not build checkpoints on the way.
            output = loaded.call(graph, call.input, config, context=call.served.context, durability="exit")
    except KeyboardInterrupt:
        _finish(session, run, driver, Outcome("stopped", error=stopped("Stopped from the keyboard.")))
        raise
    except Missed:
        outcome = None
    except BaseExceptionGroup as group:
        if group.subgroup(Missed):  # a task group wraps what its tasks raise
            outcome = None
        elif isinstance(group, Exception):
            outcome = Outcome("failed", error=failure_of(group, secret=call.settings.api_key))
        else:
            raise
    except (Exception, SystemExit) as error:
        failure = failure_of(error, secret=call.settings.api_key)
        outcome = Outcome("stopped" if isinstance(error, Stopped) else "failed", error=failure)
    else:
        outcome = driver.guarded(driver.returned, output)
    if driver.replayer and driver.replayer.miss:  # whatever the graph made of it
        outcome = Outcome("stopped", error=miss_failure(run, driver.replayer.miss))
    _finish(session, run, driver, outcome)
    return run


def _replayer(session: Session, run: Run, call: Call, driver: Driver) -> Replayer:
    repeat, clock = session.repeat, run.invocations[-1].clock
    assert clock is not None
    sources = [call.source, run.invocations[-1].answers_from]
    library = (repeat and repeat.library) or Library(
        session.load_family, run, sources, call.loaded.graph, repeat.excuses if repeat else clock
    )
    excuses, on_load = library.matcher.excuses, while_loading(call.definition.target)
    excuses.new_ids.outside_nodes |= on_load.ids
    excuses.read_the_clock_on_load = on_load.has_read_the_clock
    library.resume(run, driver.position.halt)
    if repeat:
        repeat.library, readings = library, repeat.readings
        run.table.modules = repeat.source.table.modules  # the answers name classes as the source did
    else:

        def same_thread() -> list[Run]:
            """On another thread an id that is given again would name two things."""
            line = library.own_line if call.policy.replays_anything else []
            return [other for other in line if thread_id_of(other) == thread_id_of(run)]

        readings = RecordedReadings(same_thread, lambda: library.timeline)
    readings.resume(run, library.last_try)
    store = call.loaded.store
    # A recorded put is made again only where that is nothing real.
    own_store = store if call.policy.has_store_overlay or isinstance(store, SuppliedStore) else None
    finder = Finder(driver, run, library, call.decided, call.policy, accept=bool(repeat and repeat.accept))
    call.loaded.server.is_recorded = partial(_is_recorded, library, driver)
    return Replayer(finder, own_store, readings, set_back=repeat.set_back if repeat else 0)


def _is_recorded(library: Library, driver: Driver, request: Request) -> bool:
    """With no answer left, a request to the graph's own Agent Server is no miss: its stand-in does nothing real."""
    table = Values()
    call = HttpCall(urlsplit(request.url).hostname or "", Encoder(table).put(request_data(request), "request"))
    call.digests = request_digests(request)
    with driver.lock:
        found = library.nearest(table, call, node="")
        return found is not None and library.matcher.is_exact(table, call, found) and library.is_left(found)


def _config(session: Session, call: Call, driver: Driver) -> RunnableConfig:
    ours: RunnableConfig = {"callbacks": [driver]}
    if session.progress.token:
        ours = {"callbacks": [driver, Tokens(session.progress.token)]}
    config = call.served.runnable_config()
    config["callbacks"] = merge_configs({"callbacks": config.get("callbacks")}, ours)["callbacks"]
    limit = (call.loaded.graph.config or {}).get("recursion_limit", _DEFAULT_RECURSION_LIMITS)
    if call.options.max_steps >= limit >= _DEFAULT_RECURSION_LIMITS:
        config.setdefault("recursion_limit", call.options.max_steps + 2)
    return config


def _finish(session: Session, run: Run, driver: Driver, outcome: Outcome | None) -> None:
    """With no outcome, the recorder has failed."""
    halt = None
    if outcome and outcome.status != "done":
        halt = driver.guarded(driver.halt, outcome.error, outcome.status == "failed")
    if isinstance(driver.fault, StoreError):
        with suppress(StoreError):
            session.store.set_outcome(run, Outcome("stopped", error=Failure("StoreError", str(driver.fault))))
        raise driver.fault
    if driver.fault:
        outcome = Outcome("stopped", error=own_fault(driver.fault))
        halt = Halt(len(run.snapshots) - 1, error=outcome.error)
    assert outcome is not None
    with driver.lock, session.store.writing(run):
        if halt:
            halt.miss = driver.replayer.miss if driver.replayer and not driver.fault else None
            outcome.interrupts = halt.interrupts
            session.store.add_record(run, halt)
        session.store.set_outcome(run, outcome)
