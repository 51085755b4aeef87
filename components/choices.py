"""What a browser has chosen in the sidebar, as it travels with each request from the player."""

import os
from dataclasses import dataclass, field

from components import library
from statereel.endpoints import check_endpoint
from statereel.errors import unknown
from statereel.model.records import Endpoint, Target
from statereel.model.requests import DEFAULT_MAX_STEPS, Cursor, Options
from statereel.serving import SERVING


@dataclass
class Choices:
    endpoint: Endpoint | None = None
    api_key: str = ""
    max_steps: int = DEFAULT_MAX_STEPS
    pause_before: list[str] = field(default_factory=list)
    attach: str | None = None
    """One of the app's graphs, to use in place of the run's own."""

    @property
    def key(self) -> str | None:
        # Whoever has a shared link could name their own server as the endpoint, and read the key there.
        return self.api_key or (None if SERVING.token else os.environ.get("OPENAI_API_KEY"))

    def options(self) -> Options:
        if self.endpoint:
            check_endpoint(self.endpoint)
        return Options(None, None, self.endpoint, self.endpoint is None, self.key, self.pause_before, self.max_steps)

    def cursor(self, run: str, at: int | None) -> Cursor:
        return Cursor(run, at, self._attached())

    def _attached(self) -> Target | None:
        offered = library.targets()
        if self.attach is not None and self.attach not in offered:
            raise unknown("graph", self.attach, offered)
        return offered.get(self.attach or "")
