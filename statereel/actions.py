"""Every request that needs a graph, by its type. The worker and the Python API both come through here."""

from collections.abc import Callable
from typing import Any

from statereel.checks import tally
from statereel.engine.driving.edit import apply_edit, preview_edit
from statereel.engine.driving.guide import try_step
from statereel.engine.driving.invoke import go_on, start
from statereel.engine.driving.reducers import try_reducers
from statereel.engine.driving.session import Session
from statereel.engine.loading.definition import list_graphs
from statereel.engine.loading.describe import describe
from statereel.engine.loading.load import Settings, load
from statereel.model import requests
from statereel.model.graph import TargetInfo
from statereel.model.run import Run


def _describe(session: Session, request: requests.Describe) -> TargetInfo:
    definition = session.definition(request.target)
    # Building a graph calls no model, so one that needs an endpoint can be described before it has one.
    settings = Settings(endpoint=requests.STAND_IN if definition.needs_model else None)
    with load(definition, settings) as loaded:
        return describe(definition, loaded)


_ACTIONS: dict[type, Callable[[Session, Any], Any]] = {
    requests.Start: start,
    requests.Continue: go_on,
    requests.ApplyEdit: apply_edit,
    requests.PreviewEdit: preview_edit,
    requests.Try: try_step,
    requests.Describe: _describe,
    requests.ListGraphs: lambda session, request: list_graphs(request.target),
    requests.TryReducers: try_reducers,
}


def perform(session: Session, request: Any) -> Any:
    result = _ACTIONS[type(request)](session, request)
    if isinstance(result, Run):
        session.store.set_tally(result.id, tally(result))
    return result
