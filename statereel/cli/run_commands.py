"""The commands that list, show, compare, import, export and delete stored runs, and the one that lists graphs."""

import sys
import time
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from statereel.base import limits
from statereel.cli.arguments import (
    AsJson,
    At,
    Graph,
    NoWrites,
    Python,
    RunId,
    check_no_writes,
    print_notice,
    with_python,
)
from statereel.cli.output import (
    message_line,
    print_json,
    print_line,
    print_run,
    print_run_json,
    print_snapshot,
    print_table,
)
from statereel.demos import DEMO_NAMES
from statereel.errors import Refused
from statereel.model import json_output
from statereel.model.changes import MOST_PATHS, path_changes_in
from statereel.model.compare import Difference, Side, differences, differing_settings
from statereel.model.equality import class_of
from statereel.model.json_text import brief, cut
from statereel.model.run import RunSummary
from statereel.model.values import excerpt
from statereel.project.targets import demo_lesson, parse_target
from statereel.storage import Store
from statereel.view.branches import branch_name
from statereel.worker.pool import POOL

if TYPE_CHECKING:
    from statereel.importers.thread_list import ThreadRow

_MOST_MATCHES = 50


RunAtSnapshot = Annotated[
    str, typer.Argument(metavar="RUN[@N]", help="A run's id. Add @N for snapshot N, not its last.")
]


def graphs(
    target: Annotated[str | None, typer.Argument(help="A file, a module or a langgraph.json.")] = None,
    python: Python = None,
    as_json: AsJson = False,
) -> None:
    """List the demos, or the graphs in a file or project."""
    if target is None or target in DEMO_NAMES:
        if python is not None:
            print_notice("The demos run on statereel's own Python. --python is for a target of yours.")
        rows = [{"name": name, "lesson": demo_lesson(name)} for name in DEMO_NAMES if target in (None, name)]
    else:
        location = target.removesuffix(f":{parse_target(target).attribute}")
        found = POOL.list_graphs(with_python(parse_target(target), python))
        rows = [{"name": str(item.attribute), "target": f"{location}:{item.attribute}"} for item in found]
    print_json(rows) if as_json else print_table(list(rows[0]), [list(row.values()) for row in rows])


def print_runs(summaries: list[RunSummary], as_json: bool) -> None:
    if as_json:
        print_json([json_output.summary_json(run) for run in summaries])
    elif not summaries:
        print_line("No runs yet. Try: statereel run calculator")
    else:
        print_table(("id", "graph", "status", "made", "about"), map(_cells, summaries))


def _cells(run: RunSummary) -> list[str]:
    return [run.id, run.graph, run.status, time.strftime("%m-%d %H:%M", time.localtime(run.created)), _about(run)]


def _about(run: RunSummary) -> str:
    if run.parent:
        return f"{run.title} (branch of {run.parent.run} at {run.parent.at})"
    if name := branch_name(run):
        return f"{name} (branch of a deleted run)"
    return f"thread {run.thread} {run.name}".strip() if run.thread else run.name or " ".join(run.prompt.split())[:60]


def runs(
    search: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="List only runs with this text in a thread id, name, setting or message."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the stored runs, newest first."""
    with Store() as store:
        if search is None:
            print_runs(store.summaries(), as_json)
            return
        matches = store.search(search)
        found = store.listed(matches, limit=-1 if as_json else _MOST_MATCHES)
    if as_json:
        print_json([json_output.summary_json(item.run) | {"match": matches[item.run.id]} for item in found])
        return
    for item in found:
        run = item.run
        print_line("  ".join(filter(None, [*_cells(run), cut(item.metadata, 60)])))
        print_line(f"  {matches[run.id]}", "dim")
    if len(matches) > _MOST_MATCHES:
        print_line(f"These are the newest {_MOST_MATCHES} of {len(matches):,}. Add --json for all of them.")
    if not found:
        print_line(f"No run has {brief(search)} in its thread id, name, metadata or messages.")


def show(run: RunId, at: At = None, as_json: AsJson = False, no_writes: NoWrites = False) -> None:
    """Show a run, or one snapshot with its values."""
    check_no_writes(no_writes, as_json)
    with Store() as store:
        stored = store.load(run)
    if at is not None and as_json:
        print_json(json_output.snapshot_json(stored, stored.at(at), with_writes=not no_writes))
    elif at is not None:
        print_snapshot(stored.at(at), stored.graph_at(stored.at(at)), stored.pending().get(stored.at(at).index, []))
    elif as_json:
        print_run_json(stored, with_writes=not no_writes)
    else:
        print_run(stored)
        if stored.error and stored.error.traceback:
            print_line(f"\n{stored.error.traceback}", "dim")


def _side(store: Store, text: str) -> Side:
    id, named, at = text.partition("@")
    run = store.load(id)
    try:
        return Side(run, run.at(int(at) if named else None))
    except ValueError:
        raise Refused(f"{at!r} is not a snapshot. Run {id} has 0 to {len(run.snapshots) - 1}.") from None


def diff(first: RunAtSnapshot, second: RunAtSnapshot, as_json: AsJson = False) -> None:
    """Show what differs between two snapshots.

    Newly generated ids alone do not count as a difference.
    """
    with Store() as store:
        left, right = _side(store, first), _side(store, second)
    found = differences(left, right)
    if as_json:
        print_json([json_output.difference_json(left, right, item) for item in found])
        return
    for name, (before, after) in differing_settings(left, right).items():
        print_line(f"({name}: {brief(before)} → {brief(after)})", "dim")
    for item in found:
        print_line(item.field, "bold")
        if item.matches is None:
            _print_values(left, right, item)
        for match in item.matches or ():
            if not match.same:
                old, new = (message_line(side) if side else None for side in (match.left, match.right))
                _print_pair(old, new, match.parts)
    if not found:
        print_line("The two states are the same.")


def _print_values(left: Side, right: Side, item: Difference) -> None:
    old, new = (
        f"{class_of(side.run.table, ref)} {excerpt(side.run.table, ref, 300)}".lstrip() if ref else None
        for side, ref in ((left, item.left), (right, item.right))
    )
    # Long values may be cut off before they differ. The differing paths are shown then.
    hidden = path_changes_in(left.run.view(item.left), right.run.view(item.right)) if old == new else []
    _print_pair(old, new, hidden)


def _print_pair(old: str | None, new: str | None, parts: list[dict[str, str]]) -> None:
    if old:
        print_line(f"  - {old}", "red")
    if new:
        print_line(f"  + {new}", "green")
    for part in parts[:MOST_PATHS]:
        print_line(f"    {part['path']}: {part.get('before', 'absent')} → {part.get('after', 'absent')}", "dim")


def delete(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id, as `statereel runs` lists it.")
    ] = None,
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Delete every run that has not changed for this many days.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Delete a run, or all old runs.

    The branches of a deleted run are kept, with their whole history.
    """
    with Store() as store:
        if run is not None and older_than is None:
            store.delete(run)
            print_json({"id": run}) if as_json else print_line(f"Deleted {run}.")
        elif run is None and older_than is not None:
            ids = store.delete_older_than(older_than)
            print_json({"ids": ids}) if as_json else print_line(f"Deleted {len(ids):,} run(s).")
        else:
            raise Refused("Give either a run's id or --older-than DAYS. See statereel delete --help.")


def open_source(
    source: Annotated[
        str,
        typer.Argument(
            help="A SqliteSaver file, a postgresql:// URL, an Agent Server's address, a trace, a message file, "
            "printed text or a .reel. Use - for standard input."
        ),
    ],
    thread: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Open this thread. Repeatable. Default: the newest 20.")
    ] = None,
    search: Annotated[
        str,
        typer.Option(metavar="TEXT", help="Only threads with this text in their id, last message, metadata or date."),
    ] = "",
    page: Annotated[
        int, typer.Option(metavar="N", min=1, max=10**9, help="The page of threads. Each page has 20.")
    ] = 1,
    only_list: Annotated[bool, typer.Option("--list", help="List the threads without opening them.")] = False,
    ask_key: Annotated[
        bool, typer.Option("--ask-key", help="Ask for the Agent Server's key, or read it from a pipe.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Open checkpoints, messages or a .reel file as runs.

    The source is never changed, and no code that it names is imported.
    """
    from statereel.importers import sources  # imports LangChain

    key = _key_for(source) if ask_key else ""
    if only_list:
        _print_threads(sources.list_threads(source, search, page - 1, key), as_json)
        return
    with Store() as store:
        if source == "-":
            data = sys.stdin.buffer.read(limits.FILE_BYTES + 1)
            opened = sources.open_bytes(store, data, "standard input", thread or [])
        else:
            opened = sources.open_source(store, source, thread or [], search, page - 1, key)
    print_runs(list(opened.runs), as_json)
    for line in opened.report:
        print(line, file=sys.stderr)


def _key_for(source: str) -> str:
    """Asks for the server's key. It is never an argument, because the shell history and `ps` would show that."""
    from statereel.importers.sources import is_server

    if not is_server(source):
        raise Refused("--ask-key is for an Agent Server, such as http://127.0.0.1:2024. Leave it out.")
    try:
        key = getpass("The server's key: ") if sys.stdin.isatty() else sys.stdin.readline()
    except (EOFError, UnicodeDecodeError):
        key = ""
    if not key.strip():
        raise Refused("--ask-key got no key. Type it when asked, or pipe it in.")
    return key


def _print_threads(rows: list["ThreadRow"], as_json: bool) -> None:
    if as_json:
        print_json(
            [
                {
                    "thread": row.id,
                    "checkpoints": row.checkpoints,
                    "time": row.updated.isoformat() if row.updated else None,
                    "last_message": row.last_message,
                    "metadata": row.metadata,
                }
                for row in rows
            ]
        )
        return
    # Not a table, because a server's long thread ids would leave no room for the message.
    for row in rows:
        count = f"{row.checkpoints} checkpoints" if row.checkpoints else ""
        print_line("  ".join(filter(None, [row.id, row.time, count])), "bold")
        for line in filter(None, [row.last_message, ", ".join(row.pairs)]):
            print_line(f"  {cut(line, 160)}")
    if not rows:
        print_line("No thread here. Check the search and the page.")


def export(
    run: RunId,
    to: Annotated[Path, typer.Option(metavar="FILE", help="The file to write: .html, .reel, .py, .json or .csv.")],
    redact: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Leave out this field's values. Repeatable.")
    ] = None,
    redact_text: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Remove this text everywhere. Repeatable.")
    ] = None,
    no_mask: Annotated[bool, typer.Option("--no-mask", help="Keep values that look like keys or passwords.")] = False,
    form: Annotated[
        str | None,
        typer.Option("--as", metavar="pytest", help="Write a test that replays the run, and its .reel file."),
    ] = None,
    graph: Graph = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file even if it is not an export.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a run to a file, or save it as a test."""
    from statereel.export import ScrubOptions
    from statereel.export.files import export_to

    path = to.expanduser().absolute()
    scrub = ScrubOptions(redact or [], mask=not no_mask, texts=redact_text or [])
    with Store() as store:
        made = export_to(path, store, run, scrub, parse_target(graph) if graph else None, form, force)
    if as_json:
        reel = {"reel": str(path.with_suffix(".reel"))} if form else {}
        print_json({"path": str(path), **reel, "report": made.report, "warnings": made.warnings})
    else:
        print_line(f"Wrote {path}")
    for line in made.done:
        print(line, file=sys.stderr)
    for line in made.warnings:
        typer.secho(f"Warning: {line} Remove it with --redact-text TEXT.", fg="yellow", bold=True, err=True)


def test_loader() -> None:
    """Print how a saved test can import this installation of statereel."""
    print_json({"loader": str(Path(__file__).parents[1] / "bridge" / "saved_test_loader.py"), "python": sys.executable})
