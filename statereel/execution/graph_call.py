"""Makes one call of a graph with a recorder on it, and stores how it ended."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.cache.base import FullKey, Namespace
from langgraph.cache.memory import InMemoryCache

from statereel.codec.encoder import Encoder
from statereel.codec.http_messages import request_data, request_digests
from statereel.codec.serialization import Lost, revive
from statereel.compat.http import Request
from statereel.compat.task_context import surrounded_by
from statereel.compat.watcher import Missed
from statereel.errors import StoreError
from statereel.execution.runner import Driver, Tokens
from statereel.execution.session import Session
from statereel.execution.store_overlay import Shield
from statereel.loading.default_store import SuppliedStore, leave_for_next_run
from statereel.loading.definition import Definition
from statereel.loading.load import Loaded, Settings
from statereel.model.calls import Decided, HttpCall, ModelCall
from statereel.model.continuation import thread_id_of
from statereel.model.graph import TargetInfo
from statereel.model.misses import miss_failure
from statereel.model.records import Failure, Halt, InvocationKind, Outcome, stopped
from statereel.model.requests import Options
from statereel.model.run import Position, Run
from statereel.model.values import Values
from statereel.recording.failures import Stopped, failure_of, own_fault
from statereel.replay.answers import Finder
from statereel.replay.matching import Library
from statereel.replay.outside_steps import stand_in_keys, while_loading
from statereel.replay.replayer import RecordedReadings, Replayer

# A node cache in memory is no part of a checkpoint and dies with its process, so going on brings its entries back.


class _Recalling(InMemoryCache[Any]):
    """The graph's own cache, with recorded entries behind it. Those must not outlast this call in the real one."""

    def __init__(self, own: InMemoryCache[Any], entries: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        super().__init__(serde=own.serde)
        super().set(entries)
        self._own = own

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        return super().get(keys) | self._own.get(keys)

    def set(self, keys: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        self._own.set(keys)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        super().clear(namespaces)
        self._own.clear(namespaces)


def cache_after(run: Run, own: Any) -> Any:
    """The cache to go on with. One that keeps its entries elsewhere is left as it is."""
    if type(own) is not InMemoryCache:
        return own
    entries: dict[FullKey, tuple[Any, int | None]] = {}
    for snapshot in (run.snapshots[index] for index, item in enumerate(run.outline) if item.has_cache_entries):
        for entry in (task.cache_entry for task in snapshot.tasks if task.cache_entry):
            with suppress(Lost):  # LangGraph could not have cached it either
                writes = [(key, revive(snapshot.table, ref)) for key, ref in entry.writes]
                entries[tuple(entry.namespace), entry.key] = writes, entry.ttl
    return _Recalling(own, entries) if entries else own


# Makes one call of a graph with a recorder on it, and stores how it ended.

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
    guide: str | None
    kind: InvocationKind = "continue"
    input: Any = None
    """What `invoke` gets."""
    is_shielded: bool = False
    """Whether the graph's own checkpointer and store must not be written."""
    goes_back: bool = False
    always_live: list[str] = field(default_factory=list)
    """What the project's pyproject.toml names."""
    decided: list[Decided] = field(default_factory=list)
    answers_from: str | None = None
    source: str | None = None
    """The run that it goes on from."""
    shown: Any = None
    """The input or the answer, as it is recorded."""

    @property
    def has_live_model(self) -> bool:
        """Whether the person chose to make a missed model call for real."""
        return any(item.how == "live" and isinstance(item.call, ModelCall) for item in self.decided)


def record_call(session: Session, run: Run, position: Position, call: Call) -> Run:
    loaded = call.loaded
    session.progress.started(run)
    driver = Driver(session.store, run, position, call.options, session.progress, call.settings.api_key)
    if call.is_shielded:
        driver.shield = Shield(loaded.store, call.settings.memory or [])
    driver.other_threads = set() if session.is_alone else set(threading.enumerate())
    driver.cut = session.repeat.cut if session.repeat else None
    driver.sends_whole_history = call.is_shielded or any(item.has_edit for item in run.outline)
    if call.options.replay_mode or (position.halt and position.halt.miss and not call.goes_back):
        driver.replay_with(_replayer(session, run, call, driver))
    cache = cache_after(run, loaded.graph.cache)
    graph = loaded.graph.copy({"checkpointer": driver.saver, "store": loaded.store, "cache": cache})
    if isinstance(loaded.store, SuppliedStore) and not session.repeat:
        leave_for_next_run(call.definition, loaded.store)
    config = _config(session, call, driver)
    try:
        with driver, surrounded_by(driver), stand_in_keys(call.options.replays_models and not call.has_live_model):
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
    sources = [call.source, call.answers_from]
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
            line = library.own_line if call.options.replay_mode else []
            return [other for other in line if thread_id_of(other) == thread_id_of(run)]

        readings = RecordedReadings(same_thread, lambda: library.timeline)
    readings.resume(run, library.last_try)
    store = call.loaded.store
    # A recorded put is made again only where that is nothing real.
    own_store = store if call.is_shielded or isinstance(store, SuppliedStore) else None
    finder = Finder(
        driver,
        run,
        library,
        call.decided,
        goes_back=call.goes_back,
        repeats_a_run=repeat is not None,
        accept=bool(repeat and repeat.accept),
    )
    options = replace(call.options, also_live=[*call.options.also_live, *call.always_live])
    call.loaded.server.is_recorded = partial(_is_recorded, library, driver)
    return Replayer(finder, options, own_store, readings, set_back=repeat.set_back if repeat else 0)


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
