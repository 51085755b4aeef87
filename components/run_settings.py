"""Describes the settings with which the run will continue, for the line in the player's footer."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from statereel.errors import Refused
from statereel.model import json_text
from statereel.model.graph import TargetInfo
from statereel.model.records import Target
from statereel.model.request_diff import change_name
from statereel.model.run import Run
from statereel.server.continue_settings import SidebarChoices, key_from_environment
from statereel.server.run_cache import is_same_graph
from statereel.worker.interpreters import is_demo


@dataclass
class DescribedGraph:
    """A target with the description of its graph."""

    target: Target
    info: TargetInfo

    @property
    def may_call_a_model(self) -> bool:
        """Only a demo is known to have no model. Any other graph may build one while it runs."""
        return self.info.takes_model or not is_demo(self.target)


@dataclass
class Setting:
    """One item of the footer's line."""

    text: str
    changed: bool = False
    """Whether it differs from what the run last used, so that the footer highlights it."""
    is_model: bool = False


def own_model(info: TargetInfo) -> str:
    """Returns the Model menu's name for the model that comes with the graph."""
    return "Offline (rule-based)" if info.example and info.takes_model else "The graph's own"


def describe_settings(run: Run, choices: SidebarChoices, graph: DescribedGraph | None) -> list[Setting]:
    """Lists the graph, model, context, config and pauses that continuing will use."""
    if choices.problem:
        return [Setting(f"a mistake in the sidebar: {choices.problem}", True)]
    if graph is None:
        model = _endpoint(choices, None) if choices.endpoint else "no model yet"
        return [Setting("no graph: attach one in the sidebar", True), Setting(model, True, is_model=True)]
    last, target, info = run.invocations[-1], graph.target, graph.info
    found = [Setting(target.name, last.target is not None and not is_same_graph(target, last.target))]
    if last.target and target.python != last.target.python:
        found.append(Setting(target.python or "statereel's own Python", True))
    if choices.endpoint:
        found.append(Setting(_endpoint(choices, target), choices.endpoint != last.endpoint, is_model=True))
    elif info.takes_model or last.endpoint:
        is_offline = info.example and info.takes_model
        found.append(
            Setting("the offline model" if is_offline else "its own model", last.endpoint is not None, is_model=True)
        )
    if lasting := [change for change in last.request_changes if not change.is_for_one_call]:
        found.append(Setting(f"changed requests ({change_name(*lasting)})"))
    for name, typed, recorded in (("context", choices.context, last.context), ("config", choices.config, last.config)):
        value, before = json_text.parse(typed, name) or {}, run.view(recorded) or {}
        if value or before:
            found.append(Setting(f"{name} {_pairs(value, before)}", value != before))
    if choices.pause_before:
        found.append(Setting(f"a pause before {', '.join(choices.pause_before).replace('*', 'every node')}"))
    return found


def _endpoint(choices: SidebarChoices, target: Target | None) -> str:
    assert choices.endpoint is not None
    if choices.endpoint.is_provider:
        return f"{choices.endpoint.model or 'no model'} ({'your key' if choices.api_key else 'its usual key'})"
    try:
        host = urlsplit(choices.endpoint.base_url).netloc.rpartition("@")[2]
        found = key_from_environment(choices.endpoint.base_url, target)
        key = "your key" if choices.api_key else found.variable if found else "no key typed"
    except (ValueError, Refused):
        return "an endpoint that cannot be read"
    return f"{choices.endpoint.model or 'no model'} at {host or 'no address'} ({key})"


def _pairs(value: Any, before: Any) -> str:
    if not isinstance(value, dict) or not value:
        return json_text.brief(value, 60)
    # Changed values come first, because a long line is cut off.
    names = sorted(value, key=lambda name: isinstance(before, dict) and before.get(name) == value[name])
    return ", ".join(f"{name}={json_text.brief(value[name], 30)}" for name in names)
