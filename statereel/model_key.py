"""The API key for the model switch, where none was typed."""

import os
from contextlib import suppress
from pathlib import Path

from statereel.errors import Refused
from statereel.model.records import Target
from statereel.model.requests import KEY_VARIABLE
from statereel.project import PROJECT_FILE, Project
from statereel.targets import demo_target, is_project


def environment_key(target: Target | None, project: str | None) -> str | None:
    """From the environment, or else from the .env of the target's project.

    A demo has no project, so it takes the key of `project`, by default the langgraph.json in the current folder.
    """
    if os.environ.get(KEY_VARIABLE) or target is None:
        return os.environ.get(KEY_VARIABLE)
    if is_project(target.location):
        return _key_of(target.location)
    if target.location == demo_target(target.name).location:
        with suppress(Refused):  # a project that is missing or broken must not hold up a demo
            return _key_of(project or PROJECT_FILE)
    return None


def _key_of(project: str) -> str | None:
    return Project.read(Path(project)).environment().get(KEY_VARIABLE)
