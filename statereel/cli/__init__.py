"""The command line. A command that runs no graph imports no LangGraph."""

import gc
import sys

import typer

from statereel.cli import acting, checking, looking, record, replaying, serve, transfer
from statereel.cli.stdout import print_json
from statereel.errors import Refused

app = typer.Typer(
    help="A player and editor for LangGraph state. With no command, opens the app.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve.serve)
app.command()(looking.graphs)
app.command()(acting.run)
app.command("continue")(acting.go_on)
app.command()(acting.edit)
app.command()(replaying.replay)
app.command(context_settings={"allow_interspersed_args": False})(record.record)
app.command()(looking.runs)
app.command()(looking.show)
app.command()(looking.diff)
app.command()(checking.check)
app.command("open")(transfer.open_source)
app.command()(transfer.export)
app.command(hidden=True)(transfer.test_loader)
app.command()(looking.delete)


def execute(arguments: list[str]) -> int:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        # "--json runs" names its command late; anything else is an option of serve.
        late = arguments[:1] == ["--json"] and len(arguments) > 1
        arguments = [*arguments[1:], "--json"] if late else ["serve", *arguments]
    try:
        return app(arguments, prog_name="statereel", standalone_mode=False) or 0
    except Refused as refusal:
        message = str(refusal)
    except typer.Abort:
        return 130
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export its usage errors' base class
            raise
        message = f"{error.format_message().rstrip('.')}. See statereel {arguments[0]} --help."
    if "--json" in arguments and arguments[0] != "record":
        print_json({"error": {"message": message}})
    else:
        print(f"statereel: {message}", file=sys.stderr)
    return 2


def main() -> None:
    gc.set_threshold(50_000)  # reading a long run makes many objects and no garbage
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(execute(sys.argv[1:]))
