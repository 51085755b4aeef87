"""The commands that send a recorded model request again, apart from its graph."""

from typing import Annotated

import typer

from statereel.cli.arguments import AsJson, At, Graph, Python, RunId, target_to_continue
from statereel.cli.model_options import (
    BaseUrl,
    DropMessages,
    DropTools,
    Model,
    OwnModel,
    Params,
    Rewrites,
    System,
    change_of,
    endpoint_of,
)
from statereel.cli.output import print_diffs, print_json, print_line, print_notice
from statereel.cli.progress import run_to_end
from statereel.model.calls import ModelCall, call_json
from statereel.model.experiments import Experiment
from statereel.model.messages import reply_text
from statereel.model.model_calls import FoundCall, find_call
from statereel.model.request_diff import request_diff
from statereel.model.requests import MODEL_SECONDS, Cursor, Options, Resend
from statereel.model.run import Run
from statereel.storage import Store

CallNumber = Annotated[
    int | None,
    typer.Option("--call", metavar="K", help="Which of that step's model calls, from 0. By default the last."),
]
Allowed = Annotated[
    list[str] | None,
    typer.Option(
        "--live", metavar="NAME", help="Allow a program, host or subagent's tool on the node's way to the call."
    ),
]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", min=0, help="Give up on a reply after this many seconds.")]


def resend(
    run: RunId,
    at: At = None,
    call: CallNumber = None,
    system: System = None,
    rewrites: Rewrites = None,
    drop_messages: DropMessages = None,
    drop_tools: DropTools = None,
    params: Params = None,
    model: Model = None,
    base_url: BaseUrl = None,
    own_model: OwnModel = False,
    live: Allowed = None,
    timeout: Timeout = MODEL_SECONDS,
    graph: Graph = None,
    python: Python = None,
    as_json: AsJson = False,
) -> int:
    """Send a recorded model request once more, with changes.

    No tool runs, and the state stays as it is. The try is kept with the run.
    """
    with Store() as store:
        stored = store.load(run)
    found = find_call(stored, at, call)
    change = change_of(system, rewrites, drop_messages, drop_tools, params)
    options = _options(stored, found, model, base_url, own_model, live)
    cursor = Cursor(run, found.at, target_to_continue(found.invocation(stored), graph, python))
    stored, experiment = _experiment(
        run, run_to_end(Resend(cursor, found.number, change, options, timeout), None).wait()
    )
    sent = experiment.last_call()
    if as_json:
        print_json(call_json(stored.table, found.node, sent) | {"id": experiment.id})
    else:
        _print_try(stored, found, sent)
    if experiment.error:
        print_notice(f"{experiment.error.message} {experiment.error.advice}".strip())
    return 0 if experiment.status == "done" else 1


def _options(
    run: Run, found: FoundCall, model: str | None, base_url: str | None, own_model: bool, live: list[str] | None
) -> Options:
    invocation = found.invocation(run)
    endpoint = endpoint_of(None if invocation.foreign else invocation.endpoint, model=model, base_url=base_url)
    return Options(endpoint=endpoint, offline=own_model, live=live or [])


def _experiment(run: str, id: str) -> tuple[Run, Experiment]:
    with Store() as store:
        return store.load(run), store.experiments(run, id=id)[0]


def _print_try(run: Run, found: FoundCall, sent: ModelCall) -> None:
    if diffs := request_diff(run.table, found.call, sent):
        print_line("Changed in the request", "bold")
        print_diffs(diffs)
        print_line("")
    for title, call in (("Recorded reply", found.call), ("New reply", sent)):
        if call.reply:
            tokens = (
                f", {call.usage.get('input_tokens', 0):,} tokens in and {call.usage.get('output_tokens', 0):,} out"
                if call.usage
                else ""
            )
            print_line(f"{title} ({call.model}{tokens})", "bold")
            print_line(reply_text(run.table.parsed(call.reply)) + "\n")
