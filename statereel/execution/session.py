"""What every action shares: the store, the caller's hooks, and the lookup of a cursor's graph, settings and policy."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from langgraph.store.base import PutOp

from statereel.codec.encoder import Encoder
from statereel.errors import Refused
from statereel.execution.call_settings import RecordedSettings, named_model, uncalled_endpoint
from statereel.execution.request_scope import inherited_changes
from statereel.execution.store_overlay import puts_until, store_before_run
from statereel.loading.definition import Definition
from statereel.loading.load import GraphSettings
from statereel.model.allowed_differences import DifferenceRules
from statereel.model.continuation import (
    RunPolicy,
    holds_foreign_data,
    is_experiment,
    thread_id_of,
    was_opened,
    was_traced,
    would_rerun,
)
from statereel.model.experiments import Experiment
from statereel.model.records import Failure, Invocation, Snapshot, Target
from statereel.model.requests import Cursor, Options
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.recording.steps import NamespaceRecorder
from statereel.replay.matching import RecordedAnswers
from statereel.replay.replayer import RecordedReadings
from statereel.storage import Store


@dataclass
class ProgressHooks:
    """The hooks through which a caller follows an invocation, and stops it."""

    started: Callable[[Run], None] = lambda run: None
    snapshot: Callable[[Snapshot], None] = lambda snapshot: None
    experiment: Callable[[Experiment], None] = lambda experiment: None
    """Called when an experiment has been stored and is about to send, and whenever it has a new sample."""
    token: Callable[[str], None] | None = None
    stop: list[Failure] = field(default_factory=list)
    """Put a reason here, from any thread, and the run stops before its next step.

    An experiment first waits for the replies that are on their way, unless it gets a second reason.
    """


@dataclass
class PausePoint:
    """Where a replayed invocation has to pause, given as the number of snapshots that it has made."""

    own: int
    """The number for the outermost graph."""
    inner: dict[tuple[tuple[str, ...], tuple[int | None, ...]], int]
    """The number for each subgraph call that is under way at that point, by its path and its Sends."""

    def is_reached(self, root: NamespaceRecorder, observer: NamespaceRecorder) -> bool:
        if root.made < self.own:
            return False
        if observer is root:
            return not self.inner
        count = self.inner.get((tuple(observer.address.path), tuple(observer.address.sends)))
        return count is not None and observer.made >= count


@dataclass
class RestoredState:
    """A snapshot's deserialized state, which one preview leaves for the next."""

    snapshot: Snapshot
    without: tuple[str, ...]
    values: dict[str, Any]
    encoder: Encoder
    state: dict[str, Ref]
    """The values' refs when they were restored. A reducer or a router may have changed them in place since."""


class PreviewCache:
    """Keeps the run and its restored state between previews, since each keystroke in the editor asks for one.

    Use it for previews only: its run's table gathers values that are never stored.
    """

    def __init__(self) -> None:
        self.restored: RestoredState | None = None
        self._run: Run | None = None
        self._key: object = None

    def load(self, store: Store, id: str) -> Run:
        """Returns the run, reusing the copy from the last preview where that is safe."""
        # Deleting a related run removes values from the store, while the cached table would still list them.
        key = store.folder, id, [other.id for other in store.summaries(tree=store.summary(id).tree)]
        # A run from saved data is fitted to the attached graph, which may have changed since.
        if self._run and key == self._key and not self._run.invocations[0].foreign:
            return store.refresh(self._run)
        self._run, self._key, self.restored = store.load(id), key, None
        return self._run


@dataclass
class StartingPoint:
    """The snapshot that a cursor names, with the graph, the settings and the policy for acting on it."""

    run: Run
    snapshot: Snapshot
    definition: Definition
    settings: GraphSettings
    policy: RunPolicy


@dataclass
class WholeReplay:
    """The state of the replay of a whole run, shared by all the invocations that it makes."""

    source: Run
    relatives: list[Run]
    accept: bool
    memory: list[PutOp]
    rules: DifferenceRules
    readings: RecordedReadings
    clock_offset: float = 0.0
    """How many seconds ago the invocation that is being repeated was made."""
    answers: RecordedAnswers | None = None
    pause_point: PausePoint | None = None
    is_from_nothing: bool = False
    has_copied_state: bool = False
    """Whether a snapshot was copied from the source. Until then, the new run holds no data from a file."""


@dataclass
class Session:
    """The context in which requests are carried out."""

    store: Store
    progress: ProgressHooks = field(default_factory=ProgressHooks)
    graph: Any = None
    """A graph object, from the Python API, in place of a target."""
    check: Callable[[Any], Any] | None = None
    """A function, from the Python API, that tests an experiment's samples."""
    live: dict[Ref, Any] = field(default_factory=dict)
    """The contexts and configs that a Python caller gave, used where their record cannot be deserialized."""
    preview_cache: PreviewCache | None = None
    whole_replay: WholeReplay | None = None
    is_alone: bool = False
    """True if nothing else runs in this process, as in a worker."""
    unstored: Run | None = None
    """The branch that is being run, if it exists only in memory."""

    def definition(self, target: Target | None) -> Definition:
        """Returns the graph to use: the session's graph object, or else the target, imported."""
        if self.graph is not None:
            return Definition(self.graph)
        if target is None:
            raise Refused(
                "This run does not say where its graph is: it was opened from a file, or its graph cannot be imported "
                "without running its program. Attach one, such as agent.py:graph or a function that builds it: "
                '--graph TARGET, or "Edit and continue on" in the sidebar of `statereel serve TARGET`.'
            )
        return Definition.of(target)

    def load_family(self, id: str) -> list[Run]:
        """Returns the run and then its relatives. The replay of a whole run reads its source only once."""
        if self.whole_replay and self.whole_replay.source.id == id:
            return [self.whole_replay.source, *self.whole_replay.relatives]
        if self.unstored and self.unstored.id == id:
            return [replace(self.unstored)]
        return self.store.load_family(id)

    def policy(self, options: Options, target: Target | None, run: Run | None = None, at: int = 0) -> RunPolicy:
        """Works out the policy for an action at snapshot `at` of `run`, or, without `run`, for starting a new run."""
        whole_replay = self.whole_replay
        policy = replace(
            RunPolicy.for_calls(options),
            is_whole_replay=whole_replay is not None,
            has_store_overlay=whole_replay is not None or bool(target and target.is_programs),
        )
        if run is None:
            return policy
        is_rerun = whole_replay is None and would_rerun(run, at)
        is_own_state = whole_replay is not None and not whole_replay.has_copied_state
        return replace(
            policy,
            is_opened=was_opened(run),
            is_traced=was_traced(run),
            has_foreign_data=run.invocations[0].foreign if is_own_state else holds_foreign_data(run),
            is_rerun=is_rerun,
            has_store_overlay=policy.has_store_overlay or is_rerun or is_experiment(run),
        )

    def starting_point(
        self,
        cursor: Cursor,
        options: Options,
        runs_nodes: bool = True,
        run: Run | None = None,
        earlier: Invocation | None = None,
    ) -> StartingPoint:
        """Looks up the cursor's snapshot, graph and settings.

        Pass `run` if it is already loaded, and `earlier` to use the settings of another invocation than the snapshot's.
        """
        if run is None:
            run = self.preview_cache.load(self.store, cursor.run) if self.preview_cache else self.store.load(cursor.run)
        if run.view_only:
            raise Refused(f"Run {run.id} is view-only. {run.view_only}")
        snapshot = run.at(cursor.at)
        earlier = earlier or run.invocation_at(snapshot)
        definition = self.definition(cursor.target or earlier.target)
        policy = self.policy(options, definition.target, run, snapshot.index)
        if policy.has_foreign_data:
            run.table.classes = set()
        if definition.module:
            run.note_loaded_as(definition.module.__name__)
        endpoint, its_own = options.endpoint, None if options.offline else earlier.endpoint
        if endpoint is None and not earlier.foreign:
            endpoint = its_own
        if endpoint is None and policy.replays_models:
            endpoint = uncalled_endpoint(definition, its_own)
        changes = options.request_changes
        recorded = RecordedSettings(run, self.live, needed=runs_nodes)
        settings = GraphSettings(
            context=recorded.setting("context", options.context, earlier.context),
            config=recorded.setting("config", options.config, earlier.config) or {},
            model=named_model(endpoint, options, definition.target) if endpoint else None,
            request_changes=inherited_changes(run, earlier, snapshot.index) if changes is None else list(changes),
            call_config=recorded.call_config(options.call_config or {}, earlier.call_config),
            memory=[
                *(self.whole_replay.memory if self.whole_replay else store_before_run(self.store, run)),
                *puts_until(run, snapshot),
            ],
            needs_store=(policy.is_traced or policy.is_whole_replay) and run.target_info(earlier).has_store,
            thread_id=thread_id_of(run),
        )
        return StartingPoint(run, snapshot, definition, settings, policy)
