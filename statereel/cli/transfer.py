"""open and export: runs into and out of the store."""

import sys
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from statereel.cli.arguments import AsJson, Graph, RunId
from statereel.cli.looking import print_runs
from statereel.cli.output import say
from statereel.cli.stdout import print_json
from statereel.errors import Refused
from statereel.model.jsontext import cut
from statereel.store import Store
from statereel.targets import parse_target

if TYPE_CHECKING:
    from statereel.readers.listing import ThreadRow


def open_source(
    source: Annotated[
        str,
        typer.Argument(
            help="A SqliteSaver file, a postgresql:// URL, an Agent Server's address, a message file or a .reel."
        ),
    ],
    thread: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Read this thread. Default: the newest 20.")
    ] = None,
    search: Annotated[
        str,
        typer.Option(
            metavar="TEXT", help="Only threads with this in their id, last message or metadata, or of this date."
        ),
    ] = "",
    page: Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="Which 20 threads, from 1.")] = 1,
    only_list: Annotated[bool, typer.Option("--list", help="List the threads and read none.")] = False,
    ask_key: Annotated[
        bool, typer.Option("--ask-key", help="Ask for the Agent Server's key, or read it from a pipe.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Read saved data as runs. The source is never changed, and nothing that it names is imported."""
    from statereel import readers  # imports LangChain

    key = _key_for(source) if ask_key else ""
    if only_list:
        _print_threads(readers.list_threads(source, search, page - 1, key), as_json)
        return
    with Store() as store:
        opened = readers.open_source(store, source, thread or [], search, page - 1, key)
    print_runs(list(opened.runs), as_json)
    for line in opened.report:
        print(line, file=sys.stderr)


def _key_for(source: str) -> str:
    """Never an argument, which the shell's history and the list of processes would show."""
    from statereel.readers.addresses import is_server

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
    # Not a table: beside a server's long ids, a terminal has no room for a message.
    for row in rows:
        count = f"{row.checkpoints} checkpoints" if row.checkpoints else ""
        say("  ".join(filter(None, [row.id, row.time, count])), "bold")
        for line in filter(None, [row.last_message, ", ".join(row.pairs)]):
            say(f"  {cut(line, 160)}")
    if not rows:
        say("No thread here. Check the search and the page.")


def export(
    run: RunId,
    to: Annotated[Path, typer.Option(metavar="FILE", help="Its suffix picks the format: .html .reel .py .json")],
    redact: Annotated[list[str] | None, typer.Option(metavar="FIELD", help="Leave this field's values out.")] = None,
    redact_text: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Remove this text wherever it stands.")
    ] = None,
    no_mask: Annotated[bool, typer.Option("--no-mask", help="Keep values that look like keys or passwords.")] = False,
    form: Annotated[
        str | None, typer.Option("--as", metavar="pytest", help="Write a test that replays the run, and its reel.")
    ] = None,
    graph: Graph = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file even if it is not an export.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a run to a file, or save it as a test."""
    from statereel.export import Scrub
    from statereel.export.writing import export_to

    path = to.expanduser().absolute()
    scrub = Scrub(redact or [], mask=not no_mask, texts=redact_text or [])
    with Store() as store:
        made = export_to(path, store, run, scrub, parse_target(graph) if graph else None, form, force)
    if as_json:
        reel = {"reel": str(path.with_suffix(".reel"))} if form else {}
        print_json({"path": str(path), **reel, "report": made.report, "warnings": made.warnings})
    else:
        say(f"Wrote {path}")
    for line in made.done:
        print(line, file=sys.stderr)
    for line in made.warnings:
        typer.secho(f"Warning: {line} Remove it with --redact-text TEXT.", fg="yellow", bold=True, err=True)


def test_loader() -> None:
    """Tell a saved test how to import this statereel."""
    print_json({"loader": str(Path(__file__).parents[1] / "tool_loader.py"), "python": sys.executable})
