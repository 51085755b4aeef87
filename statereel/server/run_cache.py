"""What the app keeps for all browsers: recently read runs, the graphs on offer, and the values sent to each player.

A cache token stands for the values that a player has received, so that none is sent twice. Each token is valid for one
request, whose response has the next. If a player misses a response or the server restarts, the player's token is
unknown, and it is simply sent some values again.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from statereel.demos import DEMO_NAMES, check_runs_here
from statereel.errors import Refused, StoreError
from statereel.model.recent_cache import RecentCache
from statereel.model.records import Invocation, Target, from_data
from statereel.model.requests import ListGraphs, Start
from statereel.model.run import Run, RunSummary
from statereel.model.values import Ref
from statereel.project.app_options import APP_OPTIONS
from statereel.project.targets import demo_source, demo_target, is_project, project_targets
from statereel.storage import Store, home
from statereel.storage.store import StoreActivity
from statereel.worker.interpreters import is_demo
from statereel.worker.pool import POOL

_KEPT_RUNS = 4
_RECENT = 50
_KEPT_TOKENS = 32


_runs: RecentCache[tuple[Path, str], tuple[threading.RLock, Run]] = RecentCache(_KEPT_RUNS)
_listed: dict[str, list[Target]] = {}
_runs_lock = threading.Lock()
_example_lock = threading.Lock()
_sent: RecentCache[str, set[Ref]] = RecentCache(_KEPT_TOKENS)
_sent_lock = threading.Lock()


@contextmanager
def reading(id: str) -> Iterator[Run]:
    """Yields the cached run, refreshed from the store. A lock is held meanwhile, because reading updates its caches."""
    with Store() as store:
        summary, key = store.summary(id), (home(), id)
        with _runs_lock:
            run_lock, run = _runs.keep(key, _runs.get(key) or (threading.RLock(), Run(**vars(summary))))
        with run_lock:
            yield store.refresh(run)


def is_stored(id: str | None) -> bool:
    """Returns whether the store has this run. Raises StoreError if the store itself cannot be read."""
    try:
        with Store() as store:
            store.summary(id or "")
    except StoreError:
        raise  # the store itself is broken, so the run must not be reported as deleted
    except Refused:
        return False
    return True


def load(id: str) -> Run:
    """Loads a private copy of a run, so that a slow reader does not hold the shared copy's lock."""
    with Store() as store:
        return store.load(id)


def summaries(limit: int = -1) -> list[RunSummary]:
    """Returns the summaries of the stored runs, newest first."""
    with Store() as store:
        return store.summaries(limit=limit)


def latest() -> StoreActivity:
    """Returns the run that was last started or extended, and a stamp that shows when the list of runs has changed."""
    with Store() as store:
        return store.latest()


def targets() -> dict[str, Target]:
    """Returns the graphs on offer: those named when the app was started, then the demos. Never waits for an import."""
    named = {graph.name: graph for target in APP_OPTIONS.targets for graph in _graphs_of(target)}
    return named | {name: demo_target(name) for name in DEMO_NAMES if name not in named}


def _graphs_of(target: Target) -> list[Target]:
    """Lists a target's graphs.

    If they cannot be listed now, it returns the previous list or the target itself, and the user sees the error on
    choosing one.
    """
    if target.attribute:
        return [target]
    with suppress(Refused):
        if is_project(target.location):
            _listed[repr(target)] = project_targets(target)
        elif (job := POOL.load(ListGraphs(target))).done.is_set():
            _listed[repr(target)] = [from_data(Target, item) for item in job.wait()]
    return _listed.get(repr(target), [target])


def is_same_graph(one: Target | None, other: Target | None) -> bool:
    """Returns whether two targets name the same graph, whatever their interpreters."""
    return bool(one and other and (one.location, one.attribute) == (other.location, other.attribute))


def target_of(invocation: Invocation) -> Target | None:
    """Returns the target with which to continue after an invocation.

    That is its own target, on the same interpreter unless the app was started with --python.
    """
    target = invocation.target
    if target is None or is_demo(target):
        return target
    if APP_OPTIONS.python:
        return replace(target, python=APP_OPTIONS.python)
    if not invocation.versions:  # recorded before statereel stored interpreters
        return next((offered for offered in targets().values() if is_same_graph(offered, target)), target)
    return target


def last_changed(target: Target) -> str | None:
    """Returns the id of this graph's newest run, not counting its unchanged example."""
    with Store() as store:
        recent = store.summaries(graph=target.name, limit=_RECENT)
        return next(
            (run.id for run in recent if not run.pristine and is_same_graph(store.target_of(run.id), target)), None
        )


def run_to_show(target: Target) -> str | None:
    """Returns the id of the run to open when a graph is picked.

    For a demo that is an unchanged run of its example, which is recorded now if necessary. The user's own graph is
    never run without being asked.
    """
    with _example_lock, Store() as store:
        recent = store.summaries(graph=target.name, limit=_RECENT)
        if not is_demo(target):
            return next((run.id for run in recent if is_same_graph(store.target_of(run.id), target)), None)
        try:
            check_runs_here(target.location)
        except Refused:
            return None  # the sidebar says why this demo cannot run
        example = next((store.load(run.id) for run in recent if run.pristine), None)
        # An example that an older release recorded would show that release's guide.
        if example and example.target_info(example.invocations[0]).source == demo_source(target.name):
            return example.id
        return str(POOL.call(Start(target)))


def redeem_token(token: str) -> set[Ref]:
    """Returns the refs that were sent under a cache token, and invalidates the token."""
    with _sent_lock:
        return _sent.pop(token, set())


def issue_token(sent: set[Ref]) -> str:
    """Returns a new cache token that stands for these refs."""
    token = secrets.token_hex(8)
    with _sent_lock:
        _sent.keep(token, sent)
    return token
