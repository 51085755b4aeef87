"""Gives each target that a command names its interpreter, and says which."""

import sys
from dataclasses import replace

from statereel.model.records import Invocation, Target
from statereel.model.run import Run
from statereel.targets import parse_target
from statereel.worker import interpreters
from statereel.worker.interpreters import Choice, is_demo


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
