"""What a saved test calls. The graph runs in the test's own process, so fixtures, coverage and pdb reach it."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from statereel import api
from statereel.bridge import tool_install
from statereel.errors import Refused
from statereel.export.files import check_holds_one_run
from statereel.export.saved_test import ACCEPT
from statereel.project.targets import split_spec
from statereel.storage import Store, home

# A project's .env may turn tracing on, which would send the replay to a server.
_NO_TRACING = dict.fromkeys(("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"), "false")


def assert_replays(
    test_file: str | os.PathLike[str], graph: Any, *, folder: str = ".", mask: bool = True, **options: Any
) -> None:
    """Replays the .reel that is named like `test_file`, and fails with a diff unless it comes out the same.

    `graph` is a target or a graph object, and `folder` is where it runs; their paths start at the test's folder.
    `options` are those of `Run.replay`, such as `live`.
    """
    __tracebackhide__ = True
    reel = Path(test_file).resolve().with_suffix(".reel")
    try:
        with _apart(reel.parent / folder):
            failure = _failure(reel, graph, mask, options)
    except Refused as refusal:
        failure = f"{reel.name} cannot be replayed. {refusal}"
    if failure:
        raise AssertionError(failure)


@contextmanager
def _apart(folder: Path) -> Iterator[None]:
    """With a data folder of its own. What importing the graph does to the path and the environment is undone."""
    if not folder.is_dir():
        raise Refused(f"There is no folder {folder}. Correct `folder` in the test.")
    with (
        tempfile.TemporaryDirectory(prefix="statereel-", ignore_cleanup_errors=True) as home,
        patch.dict(os.environ, STATEREEL_HOME=home, **_NO_TRACING),
        patch.object(sys, "path", list(sys.path)),
        chdir(folder),
    ):
        yield


def _failure(reel: Path, graph: Any, mask: bool, options: dict[str, Any]) -> str:
    if not reel.is_file():
        raise Refused("There is no such file beside the test. Restore it, or save the test again.")
    if isinstance(graph, str):
        location, _, is_file = split_spec(graph)
        if is_file:
            graph = os.path.relpath(reel.parent / location) + graph.removeprefix(location)
    is_accepting = os.environ.get(ACCEPT, "").lower() not in ("", "0", "false", "no")
    recorded = api.load(reel)
    report = recorded.replay(graph, **options).report
    if not report:
        return ""
    if not is_accepting:
        return f"{report}\n\nIf this is meant, accept it, which rewrites {reel.name}: {ACCEPT}=1 pytest"
    with Store() as store:
        check_holds_one_run(store, recorded, reel.name)
    again = recorded.replay(graph, accept=True, **options)
    if again.error and again.report and not (again.status == recorded.status == "failed"):
        advice = "Mend the code, or record the run and save the test again."
        return f"{again.report}\n\nA replay that ends so is not accepted. {advice}"
    # The search for keys takes a library that the project may lack.
    tool_install.call("statereel.export.files", "rewrite_reel", str(home()), again.id, str(reel), mask)
    return ""
