"""The `check` command, which lists the findings of runs and decides whether they fail. `record --check` uses it too."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer

from statereel.checks import by_severity, findings
from statereel.checks.catalog import CODES
from statereel.checks.checker import undecided
from statereel.cli.arguments import AsJson
from statereel.cli.output import print_json, print_line
from statereel.errors import Refused, unknown
from statereel.model import json_output
from statereel.model.records import Finding
from statereel.project.pyproject_settings import checked_settings
from statereel.storage import Store

_SEVERITIES = ("error", "warning", "note")
_STYLES = {"error": "red", "warning": "yellow", "note": "blue"}


Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="CODE[:NODE]", help="Ignore this kind of finding, or only at one node. Repeatable."),
]
FailOn = Annotated[
    str | None, typer.Option(metavar="error|warning|note", help="Exit with 1 from this severity up. Default: error.")
]


@dataclass
class CheckPolicy:
    """Which findings are ignored and which fail the check, from the flags and from pyproject.toml."""

    ignored: list[tuple[str, str]]
    """Pairs of a finding code and a node. An empty node means every node."""
    fail_on: str

    def ignores(self, finding: Finding) -> bool:
        return (finding.code, "") in self.ignored or (finding.code, finding.node) in self.ignored

    def fails(self, finding: Finding) -> bool:
        return _SEVERITIES.index(finding.severity) <= _SEVERITIES.index(self.fail_on)


def policy_from(ignore: list[str] | None, fail_on: str | None) -> CheckPolicy:
    """Combines the flags with pyproject.toml: they add to its `ignore` list and replace its `fail-on`."""
    path, settings = checked_settings(Path.cwd())
    try:
        policy = _policy(settings)
    except Refused as error:
        raise Refused(f"In [tool.statereel] of {path}: {error}") from None
    given = _policy({"ignore": ignore or [], "fail-on": policy.fail_on if fail_on is None else fail_on})
    return CheckPolicy(policy.ignored + given.ignored, given.fail_on)


def _policy(settings: dict[str, Any]) -> CheckPolicy:
    entries, fail_on = settings.get("ignore", []), settings.get("fail-on", "error")
    entries = [entries] if isinstance(entries, str) else entries
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise Refused('ignore must be a list of strings, such as ["large-field", "node-ran-again:approve"].')
    if fail_on not in _SEVERITIES:
        raise unknown("severity", str(fail_on), _SEVERITIES)
    return CheckPolicy([_ignored(part) for entry in entries for part in entry.split(",")], fail_on)


def _ignored(entry: str) -> tuple[str, str]:
    code, _, node = (part.strip() for part in entry.partition(":"))
    if code not in CODES:
        raise unknown("finding code", code, CODES)
    return code, node.rpartition("›")[2].strip()


@dataclass
class _MergedFinding:
    """One finding, merged across all the runs that have it."""

    finding: Finding
    """The finding as the first of those runs has it, with the total count."""
    runs: list[str]
    name: str
    """The name of the first run. For a recorded test, that is the test's name."""


@dataclass
class CheckReport:
    """Collects the findings of several runs."""

    policy: CheckPolicy
    runs: int = 0
    entries: dict[tuple[object, ...], _MergedFinding] = field(default_factory=dict)
    ignored: int = 0
    undecided: dict[str, None] = field(default_factory=dict)

    def add(self, store: Store, id: str) -> None:
        run = store.load(id)
        self.runs += 1
        self.undecided |= dict.fromkeys(undecided(run))
        for item in findings(run, store):
            # Two graphs may have nodes with the same name, so the location in the code is part of the key.
            same = (item.code, item.severity, item.field, item.node, item.subject, item.file or run.graph, item.line)
            if self.policy.ignores(item):
                self.ignored += 1
            elif same in self.entries:
                self.entries[same].runs.append(run.id)
                self.entries[same].finding.count += item.count
            else:
                self.entries[same] = _MergedFinding(item, [run.id], run.name)

    @property
    def has_failed(self) -> bool:
        return any(self.policy.fails(entry.finding) for entry in self.entries.values())

    def lines(self, names_runs: bool) -> Iterator[tuple[str, str]]:
        """Yields each line of the report with its style."""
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
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run ids from `statereel runs`.")],
    ignore: Ignore = None,
    fail_on: FailOn = None,
    as_json: AsJson = False,
) -> int:
    """List the likely state bugs in runs.

    Exits with 1 if any finding is an error, or as severe as --fail-on.
    """
    report = CheckReport(policy_from(ignore, fail_on))
    with Store() as store:
        for id in dict.fromkeys(runs):
            report.add(store, id)
    if as_json:
        print_json([json_output.finding_json(item.finding) | {"runs": item.runs} for item in report.entries.values()])
    else:
        for text, style in report.lines(names_runs=report.runs > 1):
            print_line(text, style)
    return int(report.has_failed)
