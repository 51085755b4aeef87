"""Checks the address and the API key of a model endpoint, and finds a key in the environment."""

import ipaddress
import os
import unicodedata
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from statereel.errors import Refused
from statereel.model.records import Target
from statereel.model.request_changes import Endpoint
from statereel.model.requests import KEY_VARIABLE
from statereel.project.langgraph_json import PROJECT_FILE, Project
from statereel.project.targets import demo_target, is_project


def is_loopback_host(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def is_loopback(url: str) -> bool:
    return is_loopback_host(urlsplit(url).hostname or "")


def check_base_url(url: str) -> None:
    """Raises `Refused` unless this is an HTTP address without a password."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise Refused("The base URL is not a web address. Give one such as http://localhost:11434/v1.")
    if parts.password:
        raise Refused("The base URL holds a password, which would be stored. Give it as the API key instead.")


def key_fault(key: str) -> str:
    """Says why a key cannot be sent in an HTTP header, without quoting the key. Returns an empty string if it can."""
    for position, char in enumerate(key, 1):
        if not " " <= char <= "~":
            name = unicodedata.name(char, f"U+{ord(char):04X}").lower()
            return f"Character {position} of the API key ({name}) cannot be sent: a key is plain ASCII."
    return ""


def check_key(key: str | None) -> None:
    if fault := key_fault(key or ""):
        raise Refused(f"{fault} Copy the key again from where it was issued.")


def check_endpoint(endpoint: Endpoint) -> None:
    check_base_url(endpoint.base_url)
    if not endpoint.model.strip():
        raise Refused("The endpoint needs a model name. Give the name that the server knows the model by.")


def environment_key(target: Target | None, project: str | None) -> str | None:
    """Returns the API key to use when none was typed: from the environment, or else from the project's .env.

    A demo has no project, so it uses the key of `project`, which defaults to the langgraph.json in the current
    folder.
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
