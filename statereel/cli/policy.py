"""Which findings a project ignores, and which fail its check: from flags, and from pyproject.toml."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from statereel.checks.catalog import CODES
from statereel.errors import Refused, unknown
from statereel.model.records import Finding
from statereel.project_settings import settings_table

_SEVERITIES = ("error", "warning", "note")
_KEYS = ("ignore", "fail-on", "replay")

Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="CODE[:NODE]", help="Leave out this kind of finding, or only at this node. Repeatable."),
]
FailOn = Annotated[
    str | None, typer.Option(metavar="error|warning|note", help="The lowest severity that fails. Default: error.")
]


@dataclass
class Policy:
    ignored: list[tuple[str, str]]
    """A code, and a node or nothing."""
    fail_on: str

    def ignores(self, finding: Finding) -> bool:
        return (finding.code, "") in self.ignored or (finding.code, finding.node) in self.ignored

    def fails(self, finding: Finding) -> bool:
        return _SEVERITIES.index(finding.severity) <= _SEVERITIES.index(self.fail_on)


def policy_from(ignore: list[str] | None, fail_on: str | None) -> Policy:
    """The flags add to the file's `ignore`, and replace its `fail-on`."""
    path, settings = settings_table(Path.cwd())
    try:
        policy = _policy(settings)
    except Refused as error:
        raise Refused(f"In [tool.statereel] of {path}: {error}") from None
    given = _policy({"ignore": ignore or [], "fail-on": policy.fail_on if fail_on is None else fail_on})
    return Policy(policy.ignored + given.ignored, given.fail_on)


def _policy(settings: Any) -> Policy:
    if not isinstance(settings, dict):
        raise Refused('It must be a table, with a line such as ignore = ["large-field"].')
    settings = {key.replace("_", "-"): value for key, value in settings.items()}
    for key in settings.keys() - _KEYS:
        raise unknown("setting", key, _KEYS)
    entries, fail_on = settings.get("ignore", []), settings.get("fail-on", "error")
    entries = [entries] if isinstance(entries, str) else entries
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise Refused('ignore must be a list of texts, such as ["large-field", "node-ran-again:approve"].')
    if fail_on not in _SEVERITIES:
        raise unknown("severity", str(fail_on), _SEVERITIES)
    return Policy([_ignored(part) for entry in entries for part in entry.split(",")], fail_on)


def _ignored(entry: str) -> tuple[str, str]:
    code, _, node = (part.strip() for part in entry.partition(":"))
    if code not in CODES:
        raise unknown("finding code", code, CODES)
    return code, node.rpartition("›")[2].strip()
