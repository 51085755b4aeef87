"""A run as a file to hand on. Each format is one module, and reads runs alone."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from statereel.errors import unknown
from statereel.export import html_page, json_file, reel_writer, script
from statereel.export.redaction.contents import tasks_of
from statereel.export.redaction.scrub import Scrub, scrubbed
from statereel.model.records import Target
from statereel.model.run import Run
from statereel.storage import Store

__all__ = ["FORMATS", "Export", "Scrub", "render"]


@dataclass
class Format:
    about: str
    mime: str
    write: Callable[[list[Run]], bytes | Iterator[bytes]]
    """Gets the run, then its relatives."""
    with_branches: bool = False


FORMATS = {
    ".html": Format("the player in one page, for any browser", "text/html", html_page.write, True),
    ".reel": Format(
        "everything, to edit and continue in another statereel", "application/gzip", reel_writer.write, True
    ),
    ".py": Format("a plain LangGraph script that repeats the experiment", "text/x-python", script.write),
    ".json": Format("the run with every snapshot's values", "application/json", json_file.write),
}


@dataclass
class Export:
    pieces: Iterable[bytes]
    """To be read once: some formats are made as they are read."""
    done: list[str]
    """What was left out, or brought along."""
    warnings: list[str]
    """What should have been left out, and is still there."""

    @cached_property
    def data(self) -> bytes:
        return b"".join(self.pieces)

    @property
    def report(self) -> list[str]:
        return [*self.done, *(f"Warning: {warning}" for warning in self.warnings)]


def render(store: Store, id: str, suffix: str, scrub: Scrub, target: Target | None = None) -> Export:
    """`target` names the graph for a script, where the run does not."""
    if suffix not in FORMATS:
        raise unknown("export format", suffix, FORMATS)
    runs = store.load_family(id) if FORMATS[suffix].with_branches else [store.load(id)]
    for invocation in runs[0].invocations:
        invocation.target = target or invocation.target
    if suffix != ".py":  # only a script says where the graph is
        for invocation in (item for run in runs for item in run.invocations):
            invocation.target = invocation.target and Target(invocation.target.name, location="")
    # What a store held when the run began was put there by other runs, whose values redaction does not know.
    remembered = len(runs[0].invocations[0].memory) if suffix != ".json" else 0
    if runs[0].invocations[0].memory and (scrub.redact or not remembered):
        for run in runs:  # what is left no longer tells all that the store held
            run.invocations[0].memory, run.invocations[0].store = [], None
    clean = scrubbed(runs, scrub)
    if clean.done and suffix == ".reel":
        clean.done.append("A reel made this way is view-only.")
    if remembered and scrub.redact:
        clean.done.append(f"Left out {remembered} item(s) that earlier runs had put in the store.")
    elif remembered:
        clean.done.append(
            f"It holds {remembered} item(s) that earlier runs put in the store. Redacting leaves them out."
        )
    if suffix == ".py" and (notice := script.replay_notice(tasks_of(clean.runs))):
        clean.done.append(notice)
    content = FORMATS[suffix].write(clean.runs)
    return Export([content] if isinstance(content, bytes) else content, clean.done, clean.warnings)
