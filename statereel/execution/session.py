"""What every action shares: the store, the caller's hooks, and finding the graph and its settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from langgraph.store.base import PutOp

from statereel.codec.encoder import Encoder
from statereel.errors import Refused
from statereel.execution.call_settings import Recorded, key_for, uncalled_endpoint
from statereel.execution.store_overlay import as_run_found, puts_until
from statereel.loading.definition import Definition
from statereel.loading.load import Settings
from statereel.model.allowed_differences import Excuses
from statereel.model.continuation import (
    RunPolicy,
    goes_back,
    holds_foreign_data,
    is_experiment,
    thread_id_of,
    was_opened,
    was_traced,
)
from statereel.model.records import Failure, Snapshot, Target
from statereel.model.requests import Cursor, Options
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.recording.steps import Lane
from statereel.replay.matching import Library
from statereel.replay.replayer import RecordedReadings
from statereel.storage import Store

# What one preview leaves for the next. Each keystroke in the editor asks for one, on the same snapshot.


@dataclass
class Progress:
    """How a caller follows an invocation and stops it."""

    started: Callable[[Run], None] = lambda run: None
    snapshot: Callable[[Snapshot], None] = lambda snapshot: None
    token: Callable[[str], None] | None = None
    stop: list[Failure] = field(default_factory=list)
    """Put a reason here, from any thread, and the run stops before its next step."""


@dataclass
class Cut:
    """Where an invocation is to pause, by how many snapshots it has made."""

    own: int
    inner: dict[tuple[tuple[str, ...], tuple[int | None, ...]], int]
    """For each subgraph call that is then under way, by its path and its Sends."""

    def is_reached(self, root: Lane, lane: Lane) -> bool:
        if root.made < self.own:
            return False
        if lane is root:
            return not self.inner
        count = self.inner.get((tuple(lane.address.path), tuple(lane.address.sends)))
        return count is not None and lane.made >= count


@dataclass
class Revived:
    snapshot: Snapshot
    without: tuple[str, ...]
    values: dict[str, Any]
    encoder: Encoder
    state: dict[str, Ref]
    """The values as they were encoded when new. A reducer or a router may have changed them in place since."""


class Previewed:
    """Only for previews: its run's table gathers values that are never stored."""

    def __init__(self) -> None:
        self.revived: Revived | None = None
        self._run: Run | None = None
        self._key: object = None

    def load(self, store: Store, id: str) -> Run:
        # Deleting a relative takes values from the store that the table may still hold.
        key = store.folder, id, [other.id for other in store.summaries(tree=store.summary(id).tree)]
        # A run from saved data is fitted to the attached graph, which may be another by now.
        if self._run and key == self._key and not self._run.invocations[0].foreign:
            return store.refresh(self._run)
        self._run, self._key, self.revived = store.load(id), key, None
        return self._run


# What every action shares: the store, the caller's hooks, and finding the graph and its settings.


@dataclass
class StartingPoint:
    """A cursor, resolved."""

    run: Run
    snapshot: Snapshot
    definition: Definition
    settings: Settings
    policy: RunPolicy


@dataclass
class Repeat:
    """The replay of a whole run, which the invocations that it makes share."""

    source: Run
    relatives: list[Run]
    accept: bool
    memory: list[PutOp]
    excuses: Excuses
    readings: RecordedReadings
    set_back: float = 0.0
    """How many seconds ago the invocation that is being repeated was made."""
    library: Library | None = None
    cut: Cut | None = None
    is_from_nothing: bool = False
    has_copied_state: bool = False
    """Until then, all of the new run's state was made by the graph itself, whatever file the source came in."""


@dataclass
class Session:
    store: Store
    progress: Progress = field(default_factory=Progress)
    graph: Any = None
    """A graph object, from the Python API, in place of a target."""
    live: dict[Ref, Any] = field(default_factory=dict)
    """The contexts and configs that a Python caller gave, for those that cannot be rebuilt from their record."""
    previewed: Previewed | None = None
    repeat: Repeat | None = None
    is_alone: bool = False
    """Nothing else runs in this process."""

    def definition(self, target: Target | None) -> Definition:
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
        """That of a run which is being repeated is read only once."""
        if self.repeat and self.repeat.source.id == id:
            return [self.repeat.source, *self.repeat.relatives]
        return self.store.load_family(id)

    def policy(self, options: Options, target: Target | None, run: Run | None = None, at: int = 0) -> RunPolicy:
        """Works out the policy for an action at snapshot `at` of `run`, or, without `run`, for starting a new run."""
        repeat = self.repeat
        policy = replace(
            RunPolicy.for_calls(options),
            is_whole_replay=repeat is not None,
            has_store_overlay=repeat is not None or bool(target and target.is_programs),
        )
        if run is None:
            return policy
        is_rerun = repeat is None and goes_back(run, at)
        is_own_state = repeat is not None and not repeat.has_copied_state
        return replace(
            policy,
            is_opened=was_opened(run),
            is_traced=was_traced(run),
            has_foreign_data=run.invocations[0].foreign if is_own_state else holds_foreign_data(run),
            is_rerun=is_rerun,
            has_store_overlay=policy.has_store_overlay or is_rerun or is_experiment(run),
        )

    def starting_point(
        self, cursor: Cursor, options: Options, runs_nodes: bool = True, run: Run | None = None
    ) -> StartingPoint:
        """`run` is the cursor's, if the caller has loaded it."""
        if run is None:
            run = self.previewed.load(self.store, cursor.run) if self.previewed else self.store.load(cursor.run)
        if run.view_only:
            raise Refused(f"Run {run.id} is view-only. {run.view_only}")
        snapshot = run.at(cursor.at)
        earlier = run.invocation_at(snapshot)
        definition = self.definition(cursor.target or earlier.target)
        policy = self.policy(options, definition.target, run, snapshot.index)
        if policy.has_foreign_data:
            run.table.classes = set()
        if definition.module:
            run.note_loaded_as(definition.module.__name__)
        endpoint = options.endpoint
        if endpoint is None and not options.offline and definition.takes_model and not earlier.foreign:
            endpoint = earlier.endpoint
        if endpoint is None and policy.replays_models and not options.offline:
            endpoint = uncalled_endpoint(definition, earlier.endpoint)
        recorded = Recorded(run, self.live, needed=runs_nodes)
        settings = Settings(
            context=recorded.setting("context", options.context, earlier.context),
            config=recorded.setting("config", options.config, earlier.config) or {},
            endpoint=endpoint,
            api_key=key_for(options, definition.target),
            call_config=recorded.call_config(options.call_config or {}, earlier.call_config),
            memory=[
                *(self.repeat.memory if self.repeat else as_run_found(self.store, run)),
                *puts_until(run, snapshot),
            ],
            needs_store=(policy.is_traced or policy.is_whole_replay) and run.target_info(earlier).has_store,
            thread_id=thread_id_of(run),
        )
        return StartingPoint(run, snapshot, definition, settings, policy)
