"""Checks the address and the API key of a model endpoint, and finds a key in the environment."""

import ipaddress
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from statereel.errors import Refused
from statereel.model.records import Target
from statereel.model.request_changes import Endpoint
from statereel.project.langgraph_json import PROJECT_FILE, Project
from statereel.project.targets import demo_target, is_project

ENDPOINT_KEY = "STATEREEL_API_KEY"
"""The variable for the key of the endpoint that the user names."""
OPENAI_KEY = "OPENAI_API_KEY"
STAND_IN_KEY = "statereel-had-no-key"
"""Stands in for a missing key, so that a model which will not be called can be built."""
_OPENAI = "https://api.openai.com"
_ISSUED_BY_OPENAI = re.compile(r"sk-(?:proj|svcacct|admin)-|sk-.*T3BlbkFJ")
_OPENAI_ACCOUNT = (
    "OPENAI_ORG_ID",
    "OPENAI_ORGANIZATION",
    "OPENAI_PROJECT_ID",
    "OPENAI_CUSTOM_HEADERS",
    "OPENAI_ADMIN_KEY",
)
_ISSUED_BY_OTHERS = ("sk-ant-", "AIza")
_KEY_IN_A_QUERY = re.compile(r".*(?:key|token|secret|password)", re.IGNORECASE)


def is_loopback_host(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def is_loopback(url: str) -> bool:
    return is_loopback_host(urlsplit(url).hostname or "")


def check_base_url(url: str) -> None:
    """Raises `Refused` unless this is an HTTP address without a password or a key."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise Refused("The base URL is not a web address. Give one such as http://localhost:11434/v1.")
    if parts.username or parts.password or any(map(_KEY_IN_A_QUERY.fullmatch, parse_qs(parts.query))):
        raise Refused("The base URL holds a password or a key, which would be stored. Give it as the API key instead.")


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
    if endpoint.is_provider:
        if not endpoint.model.split(":", 1)[-1].strip():
            raise Refused("The model's name is empty. Give one such as anthropic:claude-sonnet-4-5.")
        return
    check_base_url(endpoint.base_url)
    if not endpoint.model.strip():
        raise Refused("The endpoint needs a model name. Give the name that the server knows the model by.")


def is_same_server(one: str, other: str) -> bool:
    """Returns whether two URLs have the same scheme, host and port."""

    def server(url: str) -> tuple[str, str | None, int]:
        parts = urlsplit(url)
        host = "localhost" if parts.hostname in ("127.0.0.1", "::1") else parts.hostname
        return parts.scheme, host, parts.port or (443 if parts.scheme == "https" else 80)

    try:
        return server(one) == server(other)
    except ValueError:
        return False


def is_a_providers_key(key: str) -> bool:
    """Returns whether the key's form shows that OpenAI, Anthropic or Google issued it."""
    return bool(_ISSUED_BY_OPENAI.match(key)) or key.startswith(_ISSUED_BY_OTHERS)


@contextmanager
def without_variables(names: Iterable[str]) -> Iterator[None]:
    hidden = {name: value for name in names if (value := os.environ.pop(name, None)) is not None}
    try:
        yield
    finally:
        os.environ.update(hidden)


def openai_account_only_for_its_server(base_url: str) -> AbstractContextManager[None]:
    """Build an OpenAI client in this block. It reads the account's variables by itself, and sends them anywhere."""
    return without_variables(() if is_same_server(_openai_server(os.environ) or _OPENAI, base_url) else _OPENAI_ACCOUNT)


def _openai_server(variables: Mapping[str, str]) -> str | None:
    return variables.get("OPENAI_API_BASE") or variables.get("OPENAI_BASE_URL")  # in ChatOpenAI's order


class FoundKey(NamedTuple):
    variable: str
    key: str


def environment_key(
    base_url: str, target: Target | None, project: str | None, is_named: bool = True
) -> FoundKey | None:
    """Returns the key for an endpoint when none was typed: from the environment, or else from the project's .env.

    OPENAI_API_KEY is passed over if it is known to be for another server. A demo has no project, so it uses the .env
    of `project`, which defaults to the langgraph.json in the current folder. `is_named` is False for an endpoint that
    the user did not name, while naming another.
    """
    variables = _project_variables(target, project) | {
        name: value for name, value in os.environ.items() if value not in ("", STAND_IN_KEY)
    }
    if is_named and (key := variables.get(ENDPOINT_KEY)):
        return FoundKey(ENDPOINT_KEY, key)
    key = variables.get(OPENAI_KEY) or ""
    its_server = _openai_server(variables) or (_OPENAI if _ISSUED_BY_OPENAI.match(key) else base_url)
    return FoundKey(OPENAI_KEY, key) if key and is_same_server(its_server, base_url) else None


def _project_variables(target: Target | None, project: str | None) -> dict[str, str]:
    if target is None:
        return {}
    is_demo = target.location == demo_target(target.name).location
    if is_demo or is_project(target.location):
        with suppress(Refused):  # a project that is broken says so when it is loaded, and must not hold up a demo
            return Project.read(Path(project or PROJECT_FILE if is_demo else target.location)).environment()
    return {}
