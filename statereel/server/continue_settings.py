"""The settings with which a run is started or continued. The player sends them with each request."""

from dataclasses import dataclass, field, replace
from typing import Any

from statereel.errors import Refused, unknown
from statereel.model import json_text
from statereel.model.calls import ReplayMode
from statereel.model.records import Target
from statereel.model.request_changes import Endpoint
from statereel.model.requests import DEFAULT_MAX_STEPS, Cursor, Options
from statereel.project.app_options import APP_OPTIONS
from statereel.project.endpoints import FoundKey, check_endpoint, environment_key
from statereel.project.targets import is_project
from statereel.server import run_cache


def key_from_environment(base_url: str, target: Target | None) -> FoundKey | None:
    """Returns an endpoint's API key from the environment, or None if the app is shared."""
    # Anyone with a shared link could name their own server as the endpoint, and read the key there.
    return None if APP_OPTIONS.token else environment_key(base_url, target, _served_project())


def _served_project() -> str | None:
    return next((target.location for target in APP_OPTIONS.targets if is_project(target.location)), None)


@dataclass
class ReuseChoice:
    """Which recorded answers to reuse. This is set in the player's footer, not in the sidebar."""

    replay: ReplayMode | None = None
    live: list[str] = field(default_factory=list)


@dataclass
class SidebarChoices:
    """The settings that are chosen in the sidebar."""

    endpoint: Endpoint | None = None
    api_key: str = ""
    """Empty unless the user typed a key for this endpoint."""
    max_steps: int = DEFAULT_MAX_STEPS
    pause_before: list[str] = field(default_factory=list)
    attach: str | None = None
    """The name of one of the app's graphs, to use in place of the run's own."""
    context: str = "null"
    """JSON text, like `config`, because JavaScript would turn 1.0 into 1."""
    config: str = "null"
    problem: str = ""
    """The error message, if something in the sidebar is invalid."""

    def model_options(self) -> Options:
        """Returns options with the model and the limits. The context and the config stay as the run had them."""
        if self.endpoint:
            check_endpoint(self.endpoint)
        return Options(
            endpoint=self.endpoint,
            offline=self.endpoint is None,
            api_key=self.api_key or None,
            pause_before=self.pause_before,
            max_steps=self.max_steps,
            key_from_environment=APP_OPTIONS.token is None,
            project=_served_project(),
        )

    def options(self, reuse: ReuseChoice) -> Options:
        """Returns the complete options for a request, or refuses if something in the sidebar is invalid."""
        if self.problem:
            raise Refused(f"In the sidebar: {self.problem}")
        options = self.model_options()
        options.context, options.config = self.context_value(), json_text.parse(self.config, "The config")
        live = reuse.live if reuse.replay in ("tools", "all") else []
        return replace(options, replay=reuse.replay or "none", also_live=live)

    def context_value(self) -> Any:
        return json_text.parse(self.context, "The context")

    def cursor(self, id: str, at: int | None) -> Cursor:
        """Returns the snapshot to continue from, and the graph to use.

        The footer names one graph for the whole run, so that graph is also used at earlier snapshots.
        """
        offered = run_cache.targets()
        if self.attach is not None and self.attach not in offered:
            raise unknown("graph", self.attach, offered)
        with run_cache.reading(id) as run:
            target = offered[self.attach] if self.attach else run_cache.target_of(run.invocations[-1])
            is_own = target == run.invocation_at(run.at(at)).target
        return Cursor(id, at, None if is_own else target)
