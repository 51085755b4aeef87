"""open and export: runs into and out of the store."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from statereel.cli.arguments import AsJson, Graph, RunId
from statereel.cli.looking import print_runs
from statereel.cli.output import print_table, say
from statereel.cli.stdout import print_json
from statereel.store import Store
from statereel.targets import parse_target


def open_source(
    source: Annotated[str, typer.Argument(help="A SqliteSaver file, a postgresql:// URL, a message file or a .reel.")],
    thread: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Read this thread. Default: the newest 20.")
    ] = None,
    search: Annotated[str, typer.Option(metavar="TEXT", help="Only threads with this in their id.")] = "",
    page: Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="Which 20 threads, from 1.")] = 1,
    only_list: Annotated[bool, typer.Option("--list", help="List a database's threads and read none.")] = False,
    as_json: AsJson = False,
) -> None:
    """Read saved data as runs. The source is never changed, and nothing that it names is imported."""
    from statereel import readers  # imports LangChain

    if only_list:
        rows = readers.list_threads(source, search, page - 1)
        listed = [{"thread": row.id, "checkpoints": row.checkpoints} for row in rows]
        print_json(listed) if as_json else print_table(
            ("thread", "checkpoints"), [list(row.values()) for row in listed]
        )
        return
    with Store() as store:
        opened = readers.open_source(store, source, thread or [], search, page - 1)
    print_runs(list(opened.runs), as_json)
    for line in opened.report:
        print(line, file=sys.stderr)


def export(
    run: RunId,
    to: Annotated[Path, typer.Option(metavar="FILE", help="Its suffix picks the format: .html .reel .py .json")],
    redact: Annotated[list[str] | None, typer.Option(metavar="FIELD", help="Leave this field's values out.")] = None,
    redact_text: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Remove this text wherever it stands.")
    ] = None,
    no_mask: Annotated[bool, typer.Option("--no-mask", help="Keep values that look like keys or passwords.")] = False,
    graph: Graph = None,
    as_json: AsJson = False,
) -> None:
    """Write a run to a file."""
    from statereel.export import Scrub, render, save

    path = to.expanduser().absolute()
    scrub = Scrub(redact or [], mask=not no_mask, texts=redact_text or [])
    with Store() as store:
        made = render(store, run, path.suffix.lower(), scrub, parse_target(graph) if graph else None)
    save(path, made.pieces)
    if as_json:
        print_json({"path": str(path), "report": made.report, "warnings": made.warnings})
    else:
        say(f"Wrote {path}")
    for line in made.done:
        print(line, file=sys.stderr)
    for line in made.warnings:
        typer.secho(f"Warning: {line} Remove it with --redact-text TEXT.", fg="yellow", bold=True, err=True)
