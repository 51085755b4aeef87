"""check: the findings of one run or of many, and whether they fail."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer

from statereel.checks import by_severity, findings
from statereel.checks.catalog import CODES
from statereel.checks.checker import undecided
from statereel.cli.arguments import AsJson
from statereel.cli.output import print_json, say
from statereel.errors import Refused, unknown
from statereel.model import json_output
from statereel.model.records import Finding
from statereel.project.pyproject_settings import settings_table
from statereel.storage import Store

# Which findings a project ignores, and which fail its check: from flags, and from pyproject.toml.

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


# check: the findings of one run or of many, and whether they fail.

_STYLES = {"error": "red", "warning": "yellow", "note": "blue"}


@dataclass
class _Entry:
    finding: Finding
    """As the first of its runs has it, with the count of them all."""
    runs: list[str]
    name: str
    """That of its first run, which for a recorded test is the test's."""


@dataclass
class Report:
    policy: Policy
    runs: int = 0
    entries: dict[tuple[object, ...], _Entry] = field(default_factory=dict)
    ignored: int = 0
    undecided: dict[str, None] = field(default_factory=dict)

    def add(self, store: Store, id: str) -> None:
        run = store.load(id)
        self.runs += 1
        self.undecided |= dict.fromkeys(undecided(run))
        for item in findings(run, store):
            # Two graphs may have nodes of one name, so the place in the code counts too.
            same = (item.code, item.severity, item.field, item.node, item.subject, item.file or run.graph, item.line)
            if self.policy.ignores(item):
                self.ignored += 1
            elif same in self.entries:
                self.entries[same].runs.append(run.id)
                self.entries[same].finding.count += item.count
            else:
                self.entries[same] = _Entry(item, [run.id], run.name)

    @property
    def has_failed(self) -> bool:
        return any(self.policy.fails(entry.finding) for entry in self.entries.values())

    def lines(self, names_runs: bool) -> Iterator[tuple[str, str]]:
        """Each with its style."""
        for entry in self.entries.values():
            finding = entry.finding
            times = f", {finding.count:,} times" if finding.count > 1 else ""
            times += f" in {len(entry.runs):,} runs" if len(entry.runs) > 1 else ""
            of_run = f" of run {entry.runs[0]}{f' ({entry.name})' if entry.name else ''}" if names_runs else ""
            style = f"bold {_STYLES[finding.severity]}"
            yield f"{finding.severity} {finding.code} at snapshot {finding.at}{of_run}{times}", style
            if finding.file:
                yield f"  {finding.file}:{finding.line}", ""
            yield f"  {finding.message}", ""
            yield "".join(f"    {line}\n" for line in finding.fix.splitlines()), "dim"
        yield from ((sentence, "dim") for sentence in self.undecided)
        counts = by_severity([entry.finding for entry in self.entries.values()])
        kinds = ", ".join(f"{counts[severity]} {severity}(s)" for severity in _STYLES if severity in counts)
        total = f"{len(self.entries)} finding(s): {kinds}." if self.entries else "No findings."
        yield total + (f" {self.ignored} ignored." if self.ignored else ""), ""


def check(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Ids, as `statereel runs` lists them.")],
    ignore: Ignore = None,
    fail_on: FailOn = None,
    as_json: AsJson = False,
) -> int:
    """List likely state bugs. Exits with 1 if any is an error."""
    report = Report(policy_from(ignore, fail_on))
    with Store() as store:
        for id in dict.fromkeys(runs):
            report.add(store, id)
    if as_json:
        print_json([json_output.finding_json(item.finding) | {"runs": item.runs} for item in report.entries.values()])
    else:
        for text, style in report.lines(names_runs=report.runs > 1):
            say(text, style)
    return int(report.has_failed)
