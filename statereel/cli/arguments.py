"""The arguments that several commands share, and how they are turned into values, targets and interpreters."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from statereel.cli.output import print_notice
from statereel.errors import Refused
from statereel.model import json_text
from statereel.model.records import Invocation, Target
from statereel.model.run import Run
from statereel.project.langgraph_json import read_text
from statereel.project.targets import parse_target
from statereel.worker import interpreters
from statereel.worker.interpreters import Choice, is_demo

RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, as `statereel runs` lists it.")]
At = Annotated[int | None, typer.Option(metavar="N", help="A snapshot's number. 0 is the first and -1 the last.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
NoWrites = Annotated[bool, typer.Option("--no-writes", help="With --json, omit the written values.")]
Graph = Annotated[str | None, typer.Option(metavar="TARGET", help="Use this graph instead of the run's own.")]
Python = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="The Python that runs your graph, or its virtual environment's folder."),
]


def check_no_writes(no_writes: bool, as_json: bool) -> None:
    if no_writes and not as_json:
        raise Refused("--no-writes leaves writes out of the JSON. Add --json, or drop --no-writes.")


def read_json(text: str | None, flag: str) -> Any:
    """Parses an option's value, which is JSON text or @file. `flag` names the option in an error."""
    if text is None:
        return None
    if text.startswith("@"):
        return json_text.parse(read_text(Path(text[1:]).expanduser()), f"{text[1:]} ({flag})")
    return json_text.parse(text, flag)


def with_python(target: Target, python: str | None) -> Target:
    """Returns the target with its interpreter set, and prints which one that is. `python` is the --python option."""
    choice = None if python is None else interpreters.named(python)
    if is_demo(target):
        if choice:
            print_notice(f"{target.name} is a demo, so it runs on statereel's own Python, not on {choice.python}.")
        return target
    return _announced(target, choice or interpreters.find(target))


def target_to_continue(earlier: Invocation, graph: str | None, python: str | None) -> Target | None:
    """Returns the target with which to continue after `earlier`, or None to use that invocation's target unchanged."""
    target = parse_target(graph) if graph else earlier.target
    if target is None:
        return None
    if python is None and _keeps_its_python(earlier, target, is_named=graph is not None):
        assert earlier.target
        target = _announced(target, Choice(earlier.target.python, "as this run did"))
    else:
        target = with_python(target, python)
    return target if graph or target != earlier.target else None


def warn_if_langgraph_changed(earlier: Invocation, run: Run) -> None:
    """Prints a warning if the run continued on a different version of LangGraph."""
    before, now = earlier.versions.get("langgraph"), run.invocations[-1].versions.get("langgraph")
    if before and now and before != now:
        print_notice(
            f"This run was made on LangGraph {before} and continued on {now}, which may behave differently. "
            f"To stay on {before}, name an interpreter that has it with --python PATH."
        )


def _keeps_its_python(earlier: Invocation, target: Target, is_named: bool) -> bool:
    # A run with no versions was recorded before statereel stored interpreters.
    if earlier.target is None or not earlier.versions or is_demo(earlier.target) or is_demo(target):
        return False
    if is_named:  # a graph from another project uses that project's interpreter
        return interpreters.project_environment(target) == interpreters.project_environment(earlier.target)
    return True


def _announced(target: Target, choice: Choice) -> Target:
    """Checks the chosen interpreter, prints it with the reason for the choice, and sets it on the target."""
    interpreters.check(choice.python)
    passed_over = "".join(f" {problem}." for problem in choice.passed_over)
    print_notice(f"{target.name} runs on {choice.python or sys.executable} ({choice.reason}).{passed_over}")
    return replace(target, python=choice.python)
