"""Saves a run as a pytest file and the .reel that it replays. Its paths are relative, so the project can be moved."""

import io
import os
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from statereel.errors import Refused
from statereel.export import reel_writer
from statereel.export.redaction.contents import with_parts
from statereel.export.redaction.scrub import ScrubOptions
from statereel.export.redaction.secret_patterns import secrets_in
from statereel.export.redaction.secret_search import find_secrets
from statereel.model.calls import ToolRun
from statereel.model.misses import MISS
from statereel.model.python_source import PythonWriter
from statereel.model.records import Target
from statereel.model.replay_report import check_replayable
from statereel.model.request_changes import STAND_IN_ENDPOINT
from statereel.model.request_diff import changes_made, diff_text
from statereel.model.run import Run
from statereel.project.pyproject_settings import replay_settings
from statereel.storage import Store

ACCEPT = "STATEREEL_ACCEPT"

_IN_PLACE = "in place of the graph's own model."
_MODEL_NOTE = re.compile(rf"^(?:The recorded answers .*\n{_IN_PLACE}\n\n)?(?=No model or tool is called)", re.MULTILINE)

_TEST = '''"""Replays the .reel file of the same name against the current code.

{model}No model or tool is called. To accept a change and rewrite the .reel file, run:

    {accept}=1 pytest
"""

import json
import os
import runpy
import shutil
import subprocess
from importlib import import_module

import pytest


def {function}():
    load_statereel().{call}{more}    )


def load_statereel():
    """Imports statereel from this environment, or else from its tool install."""
    try:
        return import_module("statereel.testing")
    except ModuleNotFoundError:
        name = os.environ.get("STATEREEL_COMMAND", "statereel")
    if not (command := shutil.which(name)):
        pytest.fail(
            f"This test needs statereel, and there is no command {{name}}. Install "
            "statereel as a tool, or set STATEREEL_COMMAND to its path.",
            pytrace=False,
        )
    tool = json.loads(subprocess.check_output([command, "test-loader"]))
    runpy.run_path(tool["loader"], tool)
    return import_module("statereel.testing")
'''


@dataclass
class SavedTest:
    """The contents of a test file and of its .reel, with notes for the user."""

    source: str
    call: str
    """The part of the source that names the graph. It identifies a test, also one saved by an earlier release."""
    reel: bytes
    notes: list[str] = field(default_factory=list)

    @property
    def function(self) -> str:
        """The test itself, without the lines that find statereel."""
        return self.source.split("\n\n\n")[1]

    def updated(self, earlier: str) -> str:
        """Returns the source of the same test as it was saved earlier, with today's note on which model answered."""
        note = next(_MODEL_NOTE.finditer(self.source))[0]
        return _MODEL_NOTE.sub(lambda _: note, earlier, count=1)

    def zipped(self, name: str) -> bytes:
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            archive.writestr(f"{name}.py", self.source)
            archive.writestr(f"{name}.reel", self.reel)
        return data.getvalue()


def saved_test(store: Store, id: str, folder: Path, name: str, scrub: ScrubOptions, target: Target | None) -> SavedTest:
    """Builds the test that will be saved as `name` in `folder`. `target` replaces the run's own graph, if given."""
    if not re.fullmatch(r"[\w-]+\.py", name):
        raise Refused(f"{name} is not a valid name for a test. Use letters, digits and _, as in test_refund.py.")
    path = folder.resolve() / name
    if scrub.redact or any(text.strip() for text in scrub.texts):
        raise Refused(
            "A redacted reel is view-only, so no test can replay it. Save the test without redacting, from a run "
            "whose data may be kept in the project."
        )
    run = store.load(id)
    _check_can_pass(run)
    named = [item.target for item in run.invocations if item.target]
    chosen = target or (named[-1] if named else None)
    if chosen is None:
        raise Refused(
            f"Run {run.id} does not say where its graph is. Name it: statereel export {run.id} --to {path.name} "
            "--as pytest --graph TARGET."
        )
    if scrub.mask and secrets_in([chosen.attribute or ""]):
        raise _would_hold_secrets("The graph's target holds a value that looks")
    data, live = PythonWriter(run.table).data, _names_to_run_live(run, chosen)
    arguments = (f"        {key}={data(value)},\n" for key, value in _location_arguments(chosen, path.parent).items())
    call = f"assert_replays(\n        __file__,\n{''.join(arguments)}"
    more, notes = "" if scrub.mask else "        mask=False,\n", _notes(run, path, chosen)
    if live:
        argument = f"live=[{', '.join(map(data, live))}]"
        more += f"        # These cannot be replayed. Uncomment this to call them for real:\n        # {argument},\n"
        notes.append(
            "The run opened a connection, started a program, or used a tool whose subagent asked a question. That "
            f"cannot be replayed, so the test fails until you add {argument} to it. Each test run then calls those "
            "for real."
        )
    function = "test_" + re.sub(r"[^A-Za-z0-9]", "_", path.stem).removeprefix("test_").lower()
    model = ""
    if note := model_note(run):
        notes.append(note)
        model = re.sub(r'(["\\])', r"\\\1", note).removesuffix(f" {_IN_PLACE}") + f"\n{_IN_PLACE}\n\n"
    source = _TEST.format(accept=ACCEPT, function=function, call=call, more=more, model=model)
    return SavedTest(source, call, reel_for_test(run, scrub.mask), notes)


def model_note(run: Run) -> str:
    """Returns a sentence that says which model answered in place of the graph's own, or "" if none did."""
    used = [item.endpoint for item in run.invocations if item.kind != "attach" and item.endpoint != STAND_IN_ENDPOINT]
    names = " and ".join(dict.fromkeys(repr(endpoint.model) for endpoint in used if endpoint))
    return f"The recorded answers came {'' if all(used) else 'partly '}from {names}, {_IN_PLACE}" if names else ""


def check_requests_are_the_codes(run: Run) -> None:
    """Refuses a run whose requests statereel changed, because a test of it would pass on code that lacks the change."""
    if made := changes_made(run):
        diffs = "\n\n".join(f"In {change.scope}:\n{diff_text(change.diffs) or change.name}" for change in made)
        raise Refused(
            "statereel changed this run's model requests, so a test of it would not show what your code sends."
            f"\n\n{diffs}\n\nMake the change in your source, record the run again, and save that run as the test."
        )


def _names_to_run_live(run: Run, target: Target) -> list[str]:
    """Returns the hosts, programs and tools that cannot be replayed and are not set to `live` in the project."""
    tasks = [(snapshot.task, task) for snapshot in run.snapshots for task in snapshot.tasks]
    steps = [step for unfinished in run.unfinished_steps for step in unfinished.steps]
    tasks += [(run.snapshots[step.at].task, task) for step in steps for task in step.tasks]
    asked = {tool.name for _, task in tasks if task.interrupts for tool in task.tools if _paused_in_subgraph(tool)}
    tools = (tool for _, task in tasks for tool in task.tools if tool.name not in asked)
    replayed_whole = tuple(namespace for tool in tools for namespace in tool.entered)
    effects = (
        effect for inside, task in tasks if not (inside or "").startswith(replayed_whole) for effect in task.effects
    )
    names = asked | {effect.target for effect in effects}
    return sorted(names - set(replay_settings(target).live))


def _paused_in_subgraph(tool: ToolRun) -> bool:
    return bool(tool.entered) and not tool.has_ended


def reel_for_test(run: Run, mask: bool) -> bytes:
    """Returns a .reel of this run without its branches. Raises Refused if `mask` is set and the run holds a secret.

    The run has every answer that it used, and its branches may hold data that should not be kept in a project.
    """
    run.parent = None
    if mask:
        secrets = find_secrets([run])
        if count := len(secrets.texts) + secrets.hidden:
            raise _would_hold_secrets(f"The run holds {count} value(s) that look")
    return reel_writer.write([run])


def project_folder(target: Target) -> Path:
    """Returns the folder in which to save a test when no path is given."""
    folder = Path(target.folder) if target.folder else Path.cwd()
    file = Path(target.location)
    if file.is_absolute() and not file.is_relative_to(folder):
        folder = file.parent
    return folder / "tests" if (folder / "tests").is_dir() else folder


def _would_hold_secrets(what: str) -> Refused:
    return Refused(
        f"{what} like a key or a password. A masked run cannot be replayed, so nothing was written. Record the "
        "run again with made-up values. If they are harmless, turn masking off: --no-mask, or mask=False in Python."
    )


def _check_can_pass(run: Run) -> None:
    check_requests_are_the_codes(run)
    check_replayable(run, with_models=True)
    if run.status == "running":
        raise Refused(f"Run {run.id} is still running. Save the test when it has ended.")
    if run.error and run.error.type == MISS:
        raise Refused(f"Run {run.id} stopped at a call that has no answer. Answer it, and then save the test.")
    graphs = {(item.target.location, item.target.attribute): item.target for item in run.invocations if item.target}
    if len(graphs) > 1:
        raise Refused(
            f"Run {run.id} used more than one graph ({', '.join(item.name for item in graphs.values())}), but a test "
            "replays only one. Record the run again on one of them, or use statereel replay RUN --graph TARGET."
        )


def _notes(run: Run, path: Path, target: Target) -> list[str]:
    notes = []
    if not (path.stem.startswith("test_") or path.stem.endswith("_test")):
        notes.append("By itself, pytest finds only files named test_*.py or *_test.py.")
    if target.python:
        notes.append(f"The graph ran on {target.python}. Run pytest there.")
    settings = (ref for item in run.invocations for ref in (item.context, item.config) if ref)
    parts = with_parts(run.table, settings, bases=False)
    if any(run.table.kind(ref) == "object" and run.table.blob(ref) is None for ref in parts):
        notes.append(
            "The run's context or config has a value that could not be saved, such as a secret or a client. Add "
            "context= or config= to the test."
        )
    if remembered := len(run.invocations[0].memory):
        notes.append(f"The reel holds {remembered} item(s) that earlier runs put in the store.")
    return notes


def _location_arguments(target: Target, here: Path) -> dict[str, str]:
    """Returns the test's `graph` and `folder` arguments, with paths relative to `here`."""
    is_file = os.path.isabs(target.location)
    location = _relative(Path(target.location), here) if is_file else target.location
    found = {"graph": f"{location}:{target.attribute}" if target.attribute else location}
    if target.folder is None:
        return found
    folder = Path(target.folder).resolve()
    if is_file:
        holds_the_graph = Path(target.location).is_relative_to(folder)
    else:
        package = target.location.partition(".")[0]
        holds_the_graph = (folder / package).is_dir() or (folder / f"{package}.py").is_file()
    # Any other folder is only where the user happened to be, and will not move with the project.
    if (holds_the_graph or here.is_relative_to(folder)) and folder != here:
        found["folder"] = _relative(folder, here)
    return found


def _relative(path: Path, here: Path) -> str:
    try:
        return Path(os.path.relpath(path, here)).as_posix()
    except ValueError:
        raise Refused(f"{path} is on another drive than the test. Save the test in the graph's project.") from None
