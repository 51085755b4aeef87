"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

from statereel.errors import Refused
from statereel.model import jsontext
from statereel.project import read_text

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
        return jsontext.parse(read_text(Path(text[1:]).expanduser()), f"{text[1:]} ({flag})")
    return jsontext.parse(text, flag)
