"""Exports a run as a file to share. Each format has one module, which works from recorded runs and runs no graph."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

from statereel.errors import unknown
from statereel.export import html_page, json_file, reel_writer, sample_table, script
from statereel.export.redaction.contents import tasks_of
from statereel.export.redaction.scrub import ScrubOptions, scrubbed
from statereel.model.records import Invocation, Target
from statereel.model.reel_format import records_in
from statereel.model.run import Run
from statereel.project.prompt_sources import project_of
from statereel.storage import Store

__all__ = ["FORMATS", "Export", "ScrubOptions", "render"]


@dataclass
class Format:
    """A file format that runs can be exported to."""

    about: str
    mime: str
    write: Callable[[list[Run]], bytes | Iterator[bytes]]
    """Takes the run, followed by the other runs of its tree if `with_branches`."""
    is_export: Callable[[BinaryIO], bool]
    """Tells whether an existing file is an export in this format, which a new export may replace."""
    with_branches: bool = False


FORMATS = {
    ".html": Format(
        "the player in one page, for any browser", "text/html", html_page.write, html_page.is_export, with_branches=True
    ),
    ".reel": Format(
        "everything, to edit and continue in another statereel",
        "application/gzip",
        reel_writer.write,
        reel_writer.is_export,
        with_branches=True,
    ),
    ".py": Format(
        "a plain LangGraph script that repeats the experiment", "text/x-python", script.write, script.is_export
    ),
    ".json": Format("the run with every snapshot's values", "application/json", json_file.write, json_file.is_export),
    ".csv": Format(
        "the samples of its experiments, one row each", "text/csv", sample_table.write, sample_table.is_export
    ),
}


@dataclass
class Export:
    """The contents of an exported file, and what to tell the user about it."""

    pieces: Iterable[bytes]
    """Can be iterated only once, because some formats are generated as they are read."""
    done: list[str]
    """Sentences that say what was left out or included."""
    warnings: list[str]
    """Sentences that say what should have been removed but is still there."""

    @cached_property
    def data(self) -> bytes:
        return b"".join(self.pieces)

    @property
    def report(self) -> list[str]:
        return [*self.done, *(f"Warning: {warning}" for warning in self.warnings)]


def render(
    store: Store, id: str, suffix: str, scrub: ScrubOptions, target: Target | None = None, experiment: str | None = None
) -> Export:
    """Exports a run in the format of this file suffix.

    `target` is the graph that a script imports, and `experiment` the id of the only experiment to include.
    """
    if suffix not in FORMATS:
        raise unknown("export format", suffix, FORMATS)
    runs = store.load_family(id) if FORMATS[suffix].with_branches else [store.load(id)]
    left_out = sum(_add_experiments(store, run, experiment) for run in runs) if suffix != ".py" else 0
    project = None if scrub.texts else project_of(runs[0])  # a text to remove may be in the name of a file
    for invocation in runs[0].invocations:
        invocation.target = target or invocation.target
    if suffix != ".py":  # only a script says where the graph is
        for invocation in records_in([(run.invocations, run.experiments) for run in runs], Invocation):
            invocation.target = invocation.target and Target(invocation.target.name, location="")
    # Other runs wrote what the long-term store held at the start, so redaction cannot recognize their values.
    remembered = len(runs[0].invocations[0].memory) if suffix != ".json" else 0
    if runs[0].invocations[0].memory and (scrub.redact or not remembered):
        for run in runs:  # the record of the store's contents is no longer complete
            run.invocations[0].memory, run.invocations[0].store = [], None
    clean = scrubbed(runs, scrub)
    if clean.done and suffix == ".reel":
        clean.done.append("This .reel is view-only, because values were removed from it.")
    if remembered and scrub.redact:
        clean.done.append(f"Left out {remembered} item(s) that earlier runs had put in the store.")
    elif remembered:
        clean.done.append(
            f"It holds {remembered} item(s) that earlier runs put in the store. Redacting leaves them out."
        )
    if left_out:
        clean.done.append(
            f"Left out {left_out} experiment(s) that compare this run with an unrelated or a deleted one."
        )
    if suffix == ".py":
        clean.done += filter(None, [script.replay_notice(tasks_of(clean.runs)), script.changes_notice(clean.runs[0])])
    content = html_page.write(clean.runs, project) if suffix == ".html" else FORMATS[suffix].write(clean.runs)
    return Export([content] if isinstance(content, bytes) else content, clean.done, clean.warnings)


def _add_experiments(store: Store, run: Run, only: str | None) -> int:
    """Gives a run its experiments, and returns how many were left out because they hold data of an unrelated run."""
    stored, family = store.experiments(run.id, id=only), {other.id for other in store.summaries(tree=run.tree)}
    run.experiments = [item for item in stored if only or all(each.run in ("", *family) for each in item.variants)]
    for experiment in run.experiments:
        experiment.partial = None
        if experiment.status == "running":  # no more of it will reach the file
            experiment.status, experiment.error = "stopped", None
    return len(stored) - len(run.experiments)
