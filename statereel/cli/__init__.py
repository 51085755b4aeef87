"""The `statereel` command. Commands that run no graph must not import LangGraph."""

import gc
import sys
from typing import Annotated

import typer

from statereel import __version__
from statereel.cli import (
    check_command,
    experiment_commands,
    graph_commands,
    prune_command,
    record_command,
    request_command,
    run_commands,
    serve_command,
)
from statereel.cli.model_options import with_paired_rewrites
from statereel.cli.output import print_json, print_notice
from statereel.errors import Refused

app = typer.Typer(
    help="A player and editor for LangGraph state. Without a command, statereel opens the app in your browser.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve_command.serve)
app.command()(run_commands.graphs)
app.command()(graph_commands.run)
app.command("continue")(graph_commands.continue_run)
app.command()(graph_commands.edit)
app.command()(graph_commands.replay)
app.command()(experiment_commands.resend)
app.command()(experiment_commands.sample)
app.command()(experiment_commands.why)
app.command()(experiment_commands.experiments)
app.command(context_settings={"allow_interspersed_args": False})(record_command.record)
app.command()(run_commands.runs)
app.command()(run_commands.show)
app.command()(run_commands.diff)
app.command()(request_command.request)
app.command()(check_command.check)
app.command("open")(run_commands.open_source)
app.command()(run_commands.export)
app.command(hidden=True)(run_commands.test_loader)
app.command()(run_commands.delete)
app.command()(prune_command.prune)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"statereel {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declares the options that come before a command."""


def execute(arguments: list[str]) -> int:
    """Runs one command and returns its exit status. A refusal or a usage error is printed, and has status 2."""
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        # In "--json runs" the command comes second. Any other leading option belongs to serve.
        late = arguments[:1] == ["--json"] and len(arguments) > 1
        arguments = [*arguments[1:], "--json"] if late else ["serve", *arguments]
    try:
        paired = arguments if arguments[0] == "record" else with_paired_rewrites(arguments)
        return app(paired, prog_name="statereel", standalone_mode=False) or 0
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
        print_notice(message)
    return 2


def main() -> None:
    gc.set_threshold(50_000)  # reading a long run makes many objects and no garbage
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(execute(sys.argv[1:]))
