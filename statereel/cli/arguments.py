"""Arguments that several commands take."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from statereel.errors import Refused
from statereel.model import json_text
from statereel.model.records import Invocation, Target
from statereel.model.run import Run
from statereel.project.langgraph_json import read_text
from statereel.project.targets import parse_target
from statereel.worker import interpreters
from statereel.worker.interpreters import Choice, is_demo

# Arguments that several commands take.

RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, as `statereel runs` lists it.")]
At = Annotated[int | None, typer.Option(metavar="N", help="A snapshot, from 0, or from the end if negative.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
NoWrites = Annotated[bool, typer.Option("--no-writes", help="With --json, leave every `writes` empty.")]
Graph = Annotated[str | None, typer.Option(metavar="TARGET", help="Use this graph in place of the run's own.")]
Python = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="The interpreter for graph code, or its environment's folder."),
]


def check_no_writes(no_writes: bool, as_json: bool) -> None:
    if no_writes and not as_json:
        raise Refused("--no-writes leaves writes out of the JSON. Add --json, or drop --no-writes.")


def read_json(text: str | None, flag: str) -> Any:
    """JSON text, or @file."""
    if text is None:
        return None
    if text.startswith("@"):
        return json_text.parse(read_text(Path(text[1:]).expanduser()), f"{text[1:]} ({flag})")
    return json_text.parse(text, flag)


# Gives each target that a command names its interpreter, and says which.


def tell(text: str) -> None:
    print(f"statereel: {text}", file=sys.stderr)


def with_python(target: Target, python: str | None) -> Target:
    """`python` is what --python says, if anything."""
    choice = None if python is None else interpreters.named(python)
    if is_demo(target):
        if choice:
            tell(f"{target.name} is a demo, so it runs on statereel's own Python, not on {choice.python}.")
        return target
    return _announced(target, choice or interpreters.find(target))


def for_going_on(earlier: Invocation, graph: str | None, python: str | None) -> Target | None:
    """The target to go on with after that invocation; None for its own, as it is."""
    target = parse_target(graph) if graph else earlier.target
    if target is None:
        return None
    if python is None and _keeps_its_python(earlier, target, is_named=graph is not None):
        assert earlier.target
        target = _announced(target, Choice(earlier.target.python, "as this run did"))
    else:
        target = with_python(target, python)
    return target if graph or target != earlier.target else None


def tell_if_langgraph_changed(earlier: Invocation, run: Run) -> None:
    before, now = earlier.versions.get("langgraph"), run.invocations[-1].versions.get("langgraph")
    if before and now and before != now:
        tell(
            f"This run was made on LangGraph {before} and went on with {now}, which may behave differently. "
            f"To stay on {before}, name an interpreter that has it with --python PATH."
        )


def _keeps_its_python(earlier: Invocation, target: Target, is_named: bool) -> bool:
    # A run with no versions is older than the record of interpreters.
    if earlier.target is None or not earlier.versions or is_demo(earlier.target) or is_demo(target):
        return False
    if is_named:  # another project's graph has that project's interpreter
        return interpreters.project_environment(target) == interpreters.project_environment(earlier.target)
    return True


def _announced(target: Target, choice: Choice) -> Target:
    interpreters.check(choice.python)
    passed_over = "".join(f" {problem}." for problem in choice.passed_over)
    tell(f"{target.name} runs on {choice.python or sys.executable} ({choice.reason}).{passed_over}")
    return replace(target, python=choice.python)
