"""What a saved test calls. The graph runs in the test's own process, so fixtures, coverage and pdb work on it."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, Unpack
from unittest.mock import patch

from statereel import api
from statereel.api.options import GraphOrTarget, ReplayOptions
from statereel.bridge import tool_install
from statereel.errors import Refused
from statereel.export.files import check_holds_one_run
from statereel.export.saved_test import ACCEPT, check_requests_are_the_codes, model_note
from statereel.project.targets import split_spec
from statereel.storage import Store, home

# A project's .env may turn tracing on, which would send the replay to a server.
_NO_TRACING = dict.fromkeys(("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"), "false")


def assert_replays(
    test_file: str | os.PathLike[str],
    graph: GraphOrTarget,
    *,
    folder: str = ".",
    mask: bool = True,
    **options: Unpack[ReplayOptions],
) -> None:
    """Replays the .reel beside a test on today's code, and fails unless the run comes out the same.

    With STATEREEL_ACCEPT=1 in the environment, a replay that differs rewrites the .reel and passes, unless it ends
    with a new error.

    Args:
        test_file: The test's `__file__`. The .reel has the same name, in the same folder.
        graph: A graph object, or a target. A target's path starts at the test's folder.
        folder: The working directory for the replay, starting at the test's folder.
        mask: Whether to mask secrets when the .reel is rewritten.
        **options: The options of `Run.replay`, such as `live` and `ignore`.

    Raises:
        AssertionError: The replay differs, and the message has a diff. Or the .reel cannot be replayed at all, or
            holds requests that statereel changed.
    """
    __tracebackhide__ = True
    reel = Path(test_file).resolve().with_suffix(".reel")
    try:
        with _isolated(reel.parent / folder):
            failure = _failure(reel, graph, mask, options)
    except Refused as refusal:
        failure = f"{reel.name} cannot be replayed. {refusal}"
    if failure:
        raise AssertionError(failure)


@contextmanager
def _isolated(folder: Path) -> Iterator[None]:
    """Runs in `folder`, with a temporary data folder. Changes to `sys.path` and the environment are undone after."""
    if not folder.is_dir():
        raise Refused(f"There is no folder {folder}. Correct `folder` in the test.")
    with (
        tempfile.TemporaryDirectory(prefix="statereel-", ignore_cleanup_errors=True) as home,
        patch.dict(os.environ, STATEREEL_HOME=home, **_NO_TRACING),
        patch.object(sys, "path", list(sys.path)),
        chdir(folder),
    ):
        yield


def _failure(reel: Path, graph: Any, mask: bool, options: Mapping[str, Any]) -> str:
    """Replays the .reel, and returns why the test fails, or "" if it passes or the change was accepted."""
    if not reel.is_file():
        raise Refused("There is no such file beside the test. Restore it, or save the test again.")
    if isinstance(graph, str):
        location, _, is_file = split_spec(graph)
        if is_file:
            graph = os.path.relpath(reel.parent / location) + graph.removeprefix(location)
    is_accepting = os.environ.get(ACCEPT, "").lower() not in ("", "0", "false", "no")
    recorded = api.load(reel)
    check_requests_are_the_codes(recorded)
    report = recorded.replay(graph, **options).report
    if not report:
        return ""
    if not is_accepting:
        advice = f"If this is meant, accept it, which rewrites {reel.name}: {ACCEPT}=1 pytest"
        return "\n\n".join(filter(None, [report, model_note(recorded), advice]))
    with Store() as store:
        check_holds_one_run(store, recorded, reel.name)
    again = recorded.replay(graph, accept=True, **options)
    if again.error and again.report and not (again.status == recorded.status == "failed"):
        advice = "Fix the code, or record the run and save the test again."
        return f"{again.report}\n\nA replay that ends with this error is not accepted. {advice}"
    # Masking API keys needs a library that the project may lack, so statereel's own installation does it.
    tool_install.call("statereel.export.files", "rewrite_reel", str(home()), again.id, str(reel), mask)
    return ""
