"""The command line. A command that runs no graph imports no LangGraph."""

import gc
import sys

import typer

from statereel import __version__
from statereel.cli import check_command, graph_commands, record_command, run_commands, serve_command
from statereel.cli.output import print_json
from statereel.errors import Refused

app = typer.Typer(
    help="A player and editor for LangGraph state. With no command, opens the app. --version prints the version.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve_command.serve)
app.command()(run_commands.graphs)
app.command()(graph_commands.run)
app.command("continue")(graph_commands.go_on)
app.command()(graph_commands.edit)
app.command()(graph_commands.replay)
app.command(context_settings={"allow_interspersed_args": False})(record_command.record)
app.command()(run_commands.runs)
app.command()(run_commands.show)
app.command()(run_commands.diff)
app.command()(check_command.check)
app.command("open")(run_commands.open_source)
app.command()(run_commands.export)
app.command(hidden=True)(run_commands.test_loader)
app.command()(run_commands.delete)


def execute(arguments: list[str]) -> int:
    if arguments[:1] == ["--version"]:
        print(f"statereel {__version__}")
        return 0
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
