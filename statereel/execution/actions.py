"""The entry point for every request that needs a graph. The worker and the Python API both call `perform`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from statereel.checks import by_severity
from statereel.checks.checker import Checker
from statereel.execution.edit import apply_edit, preview_edit
from statereel.execution.experiments import continue_sample, run_experiment
from statereel.execution.guided_steps import try_step
from statereel.execution.invoke import continue_run, start
from statereel.execution.reducer_trials import try_reducers
from statereel.execution.replay_run import replay
from statereel.execution.session import Session
from statereel.loading.definition import list_graphs
from statereel.loading.describe import describe
from statereel.loading.load import GraphSettings, load
from statereel.model import requests
from statereel.model.graph import TargetInfo
from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.replay.outside_steps import despite_missing_keys


def _describe(session: Session, request: requests.Describe) -> TargetInfo:
    definition = session.definition(request.target)
    with load(definition, GraphSettings.without_calls(definition)) as loaded:
        return describe(definition, loaded)


_ACTIONS: dict[type, Callable[[Session, Any], Any]] = {
    requests.Start: start,
    requests.Continue: continue_run,
    requests.ApplyEdit: apply_edit,
    requests.PreviewEdit: preview_edit,
    requests.Replay: replay,
    requests.RunExperiment: run_experiment,
    requests.ContinueSample: continue_sample,
    requests.Try: try_step,
    requests.Describe: _describe,
    requests.ListGraphs: lambda session, request: list_graphs(request.target),
    requests.TryReducers: try_reducers,
}


def perform(session: Session, request: Any) -> Any:
    """Carries out one request from `statereel.model.requests`, and runs the checks on each snapshot that it records."""
    store, callers = session.store, session.progress
    checker: Checker | None = None

    def started(run: Run) -> None:
        nonlocal checker
        callers.started(run)
        checker = None if _is_fitted(run) else Checker(store, run)

    def recorded(snapshot: Snapshot) -> None:
        nonlocal checker
        callers.snapshot(snapshot)
        try:
            if checker:
                checker.see(snapshot)
        except Exception:
            checker = None  # a check must not fail the graph; checking the stored run raises this again

    session.progress = replace(callers, started=started, snapshot=recorded)
    try:
        action = partial(_ACTIONS[type(request)], session, request)
        result: Any = despite_missing_keys(action) if _needs_no_key(session, request) else action()
    finally:
        session.progress = callers
    if isinstance(result, Run | requests.Replayed):
        checker = checker or Checker(store, store.load(result.id))
        store.set_tally(result.id, by_severity(checker.findings()))
    return result


def _needs_no_key(session: Session, request: Any) -> bool:
    """Returns whether the graph's own model will not be called, so that a missing API key need not stop it."""
    options = getattr(request, "options", None)
    if isinstance(request, requests.RunExperiment | requests.ContinueSample):
        return False  # each variant may have another model
    if isinstance(request, requests.Start | requests.Continue | requests.ApplyEdit) and _has_named_model(
        session, request
    ):
        return True
    if isinstance(request, requests.Continue) and request.decision:
        return request.decision.how != "live"
    return options.replays_models if options else bool(getattr(request, "without_keys", False))


def _has_named_model(session: Session, request: Any) -> bool:
    if request.options.endpoint or request.options.offline or isinstance(request, requests.Start):
        return request.options.endpoint is not None
    return any(item.endpoint and not item.foreign for item in session.store.invocations(request.cursor.run)[-1:])


def _is_fitted(run: Run) -> bool:
    """Returns whether `fit_to_graph` changes this copy of the run. Findings must come from the stored snapshots."""
    return run.table.classes is not None
