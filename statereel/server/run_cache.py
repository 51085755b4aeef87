"""The runs and graphs that this app can show, shared by every browser."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from statereel.demos import DEMO_NAMES, check_runs_here
from statereel.errors import Refused, StoreError
from statereel.model.records import Invocation, Target, from_data
from statereel.model.requests import ListGraphs, Start
from statereel.model.run import Run, RunSummary
from statereel.model.values import Ref
from statereel.project.app_options import SERVING
from statereel.project.targets import demo_source, demo_target, is_project, project_targets
from statereel.storage import Store, home
from statereel.storage.store import Latest
from statereel.worker.interpreters import is_demo
from statereel.worker.pool import POOL

# The runs and graphs that this app can show, shared by every browser.

_KEPT_RUNS = 4
_RECENT = 50
_runs: OrderedDict[tuple[Path, str], tuple[threading.RLock, Run]] = OrderedDict()
_listed: dict[str, list[Target]] = {}
_lock = threading.Lock()
_recording_example = threading.Lock()


@contextmanager
def reading(id: str) -> Iterator[Run]:
    """The run, up to date. A table of values caches as it is read, so readers take turns."""
    with Store() as store:
        summary, key = store.summary(id), (home(), id)
        with _lock:
            turn, run = _runs.pop(key) if key in _runs else (threading.RLock(), Run(**vars(summary)))
            _runs[key] = turn, run
            if len(_runs) > _KEPT_RUNS:
                _runs.popitem(last=False)
        with turn:
            yield store.refresh(run)


def is_stored(id: str | None) -> bool:
    try:
        with Store() as store:
            store.summary(id or "")
    except StoreError:
        raise  # no other run would open either
    except Refused:
        return False
    return True


def load(id: str) -> Run:
    """A copy of the caller's own, for a page that reads at length."""
    with Store() as store:
        return store.load(id)


def summaries(limit: int = -1) -> list[RunSummary]:
    with Store() as store:
        return store.summaries(limit=limit)


def latest() -> Latest:
    with Store() as store:
        return store.latest()


def targets() -> dict[str, Target]:
    """What the person who started the app named, as it is now, then the demos. This never waits for an import."""
    named = {graph.name: graph for target in SERVING.targets for graph in _graphs_of(target)}
    return named | {name: demo_target(name) for name in DEMO_NAMES if name not in named}


def _graphs_of(target: Target) -> list[Target]:
    """While its graphs cannot be listed, those it last had, or the target itself: choosing one shows the trouble."""
    if target.attribute:
        return [target]
    with suppress(Refused):
        if is_project(target.location):
            _listed[repr(target)] = project_targets(target)
        elif (job := POOL.load(ListGraphs(target))).done.is_set():
            _listed[repr(target)] = [from_data(Target, item) for item in job.wait()]
    return _listed.get(repr(target), [target])


def is_same(one: Target | None, other: Target | None) -> bool:
    return bool(one and other and (one.location, one.attribute) == (other.location, other.attribute))


def target_of(invocation: Invocation) -> Target | None:
    """What goes on after it: its own target, on its own interpreter unless the app was started with another."""
    target = invocation.target
    if target is None or is_demo(target):
        return target
    if SERVING.python:
        return replace(target, python=SERVING.python)
    if not invocation.versions:  # older than the record of interpreters
        return next((offered for offered in targets().values() if is_same(offered, target)), target)
    return target


def last_changed(target: Target) -> str | None:
    """The newest run of this graph that is not its untouched example."""
    with Store() as store:
        recent = store.summaries(graph=target.name, limit=_RECENT)
        return next((run.id for run in recent if not run.pristine and is_same(store.target_of(run.id), target)), None)


def run_to_show(target: Target) -> str | None:
    """For a demo, an untouched recording of its example. A person's own graph is never run unasked."""
    with _recording_example, Store() as store:
        recent = store.summaries(graph=target.name, limit=_RECENT)
        if not is_demo(target):
            return next((run.id for run in recent if is_same(store.target_of(run.id), target)), None)
        try:
            check_runs_here(target.location)
        except Refused:
            return None  # the sidebar says why, and offers the others
        example = next((store.load(run.id) for run in recent if run.pristine), None)
        # One that an older release recorded would show that release's guide.
        if example and example.target_info(example.invocations[0]).source == demo_source(target.name):
            return example.id
        return str(POOL.call(Start(target)))


# Which values each open player has been sent, so that none is sent twice.
#
# A receipt is good for one request, whose answer brings the next. So a player that missed an answer, or outlived this
# process, holds one that is not known, and is merely sent some values again.

_KEPT = 32
_sent: dict[str, set[Ref]] = {}
_sent_lock = threading.Lock()


def redeem(receipt: str) -> set[Ref]:
    with _sent_lock:
        return _sent.pop(receipt, set())


def issue(sent: set[Ref]) -> str:
    receipt = secrets.token_hex(8)
    with _sent_lock:
        _sent[receipt] = sent
        if len(_sent) > _KEPT:
            del _sent[next(iter(_sent))]
    return receipt
