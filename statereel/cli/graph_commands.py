"""The commands that call a graph: `run`, `continue`, `edit` and `replay`. Like the app, they do so in a worker."""

import os
import sys
from typing import Annotated, Any

import typer

from statereel.checks.rules.tool_results import faults_at
from statereel.cli.arguments import (
    AsJson,
    At,
    Graph,
    NoWrites,
    Python,
    RunId,
    check_no_writes,
    print_notice,
    read_json,
    target_to_continue,
    warn_if_langgraph_changed,
    with_python,
)
from statereel.cli.model_options import (
    BaseUrl,
    DropMessages,
    DropTools,
    MaxTokens,
    Model,
    OwnModel,
    Params,
    Rewrites,
    System,
    Temperature,
    change_of,
    endpoint_of,
    text_or_file,
)
from statereel.cli.output import print_json, print_line, print_run, print_run_json, print_snapshot
from statereel.cli.progress import run_to_end
from statereel.errors import Refused
from statereel.importers import is_reel_path, run_id_for
from statereel.model import requests
from statereel.model.json_output import snapshot_json
from statereel.model.model_calls import find_call
from statereel.model.python_source import edit_python
from statereel.model.records import Snapshot, from_data
from statereel.model.replay_report import OLDER_RECORDING, allowed_differences_text, is_older_recording, replay_report
from statereel.model.requests import (
    DEFAULT_MAX_STEPS,
    Answer,
    Cursor,
    Edit,
    Options,
    Replay,
    Replayed,
    check_replay_mode,
    item_edit,
)
from statereel.model.run import Run
from statereel.project.targets import parse_target
from statereel.storage import Store, home
from statereel.worker.pool import POOL

Prompt = Annotated[str | None, typer.Option(metavar="TEXT", help="A human message, or the graph's only text input.")]
Input = Annotated[str | None, typer.Option(metavar="JSON", help="The graph's whole input, as JSON or @file.")]
Context = Annotated[str | None, typer.Option(metavar="JSON", help="The runtime context, as JSON or @file.")]
Config = Annotated[str | None, typer.Option(metavar="JSON", help="The config's `configurable`, as JSON or @file.")]
PauseBefore = Annotated[
    list[str] | None, typer.Option(metavar="NODE", help="Pause before this node, or every node with '*'. Repeatable.")
]
MaxSteps = Annotated[int, typer.Option(metavar="N", min=1, help="Stop after this many steps.")]
Timeout = Annotated[
    float | None, typer.Option(metavar="SECONDS", min=0, help="Stop the graph after this many seconds.")
]
ReplayOption = Annotated[
    str | None,
    typer.Option(
        "--replay",
        metavar="none|tools|models|all",
        help="Use recorded answers instead of making these calls.",
    ),
]
Live = Annotated[
    list[str] | None,
    typer.Option(metavar="TOOL_OR_HOST", help="Really call this tool, host or program despite --replay. Repeatable."),
]


def run(
    target: Annotated[
        str, typer.Argument(help="A demo's name, file.py:name, package.module:name or langgraph.json[:name].")
    ],
    prompt: Prompt = None,
    input: Input = None,
    context: Context = None,
    config: Config = None,
    pause_before: PauseBefore = None,
    max_steps: MaxSteps = DEFAULT_MAX_STEPS,
    timeout: Timeout = None,
    base_url: BaseUrl = None,
    model: Model = None,
    temperature: Temperature = None,
    max_tokens: MaxTokens = None,
    replayed: ReplayOption = None,
    live: Live = None,
    python: Python = None,
    as_json: AsJson = False,
    no_writes: NoWrites = False,
) -> int:
    """Run a graph and record it."""
    check_no_writes(no_writes, as_json)
    options = _with_replay(_options(context, config, pause_before, max_steps), replayed, live)
    options.endpoint = endpoint_of(None, base_url=base_url, model=model, temperature=temperature, max_tokens=max_tokens)
    given = read_json(input, "--input")
    request = requests.Start(with_python(parse_target(target), python), prompt, given, options)
    return _report(_invoke(request, timeout), as_json, no_writes)


def continue_run(
    run: RunId,
    at: At = None,
    prompt: Prompt = None,
    input: Input = None,
    resume: Annotated[
        str | None, typer.Option(metavar="JSON", help="Resume the waiting interrupt with this answer.")
    ] = None,
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="The id of the prompt's message.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start a new run with this state as its input.")] = False,
    new_thread: Annotated[
        bool,
        typer.Option("--new-thread", help="Start a new run with an empty state and this snapshot's long-term store."),
    ] = False,
    on_miss: Annotated[
        str | None,
        typer.Option(
            metavar="live|recorded",
            help="If the run stopped at a call with no recorded answer: make the call, or use the nearest answer.",
        ),
    ] = None,
    answer: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Answer that call yourself, with text, JSON or @file.")
    ] = None,
    system: System = None,
    rewrites: Rewrites = None,
    drop_messages: DropMessages = None,
    drop_tools: DropTools = None,
    params: Params = None,
    call: Annotated[
        int | None,
        typer.Option("--call", metavar="K", help="Rerun from this model call of snapshot --at, and change it alone."),
    ] = None,
    later_calls: Annotated[
        bool, typer.Option("--later-calls", help="With --call, change the later calls of its node too.")
    ] = False,
    sample: Annotated[
        tuple[str, int] | None, typer.Option(metavar="ID N", help="Continue from sample N of this experiment.")
    ] = None,
    no_changes: Annotated[
        bool, typer.Option("--no-changes", help="Stop making the changes that this run makes to its model requests.")
    ] = False,
    own_model: OwnModel = False,
    graph: Graph = None,
    context: Context = None,
    config: Config = None,
    pause_before: PauseBefore = None,
    max_steps: MaxSteps = DEFAULT_MAX_STEPS,
    timeout: Timeout = None,
    base_url: BaseUrl = None,
    model: Model = None,
    temperature: Temperature = None,
    max_tokens: MaxTokens = None,
    replayed: ReplayOption = None,
    live: Live = None,
    python: Python = None,
    as_json: AsJson = False,
    no_writes: NoWrites = False,
) -> int:
    """Continue a run from its last snapshot, or from --at.

    Continuing from an earlier snapshot starts a branch and reuses the recorded tool results. To call the tools again,
    add --replay none. A change to the request, such as --rewrite, is made to each model call that follows.
    """
    check_no_writes(no_writes, as_json)
    with Store() as store:
        stored = store.load(run)
    invocation = stored.invocation_at(stored.at(at))
    if call is not None:
        found = find_call(stored, at, call)
        at, invocation = found.at, found.invocation(stored)
    earlier = None if invocation.foreign else invocation.endpoint
    options = _with_replay(_options(context, config, pause_before, max_steps), replayed, live)
    options.endpoint = endpoint_of(
        earlier, base_url=base_url, model=model, temperature=temperature, max_tokens=max_tokens
    )
    options.offline, options.request_changes = own_model, [] if no_changes else None
    resumed = None if resume is None else Answer(read_json(resume, "--resume"))
    given = read_json(input, "--input")
    cursor = Cursor(run, at, target_to_continue(invocation, graph, python))
    request = requests.Continue(cursor, prompt, id, given, resumed, fresh, options, new_thread=new_thread)
    request.decision = requests.decision_of(on_miss, None if answer is None else Answer(text_or_file(answer)))
    request.change = change_of(system, rewrites, drop_messages, drop_tools, params)
    request.call, request.later_calls = call, later_calls
    continued = _invoke(requests.from_sample(request, *sample) if sample else request, timeout)
    warn_if_langgraph_changed(invocation, continued)
    return _report(continued, as_json, no_writes)


def edit(
    run: RunId,
    at: At = None,
    append: Annotated[str | None, typer.Option(metavar="TEXT", help="Add a human message.")] = None,
    replace: Annotated[
        tuple[str, str] | None, typer.Option(metavar="ID TEXT", help="Change a message's content.")
    ] = None,
    remove: Annotated[str | None, typer.Option(metavar="ID", help="Remove a message.")] = None,
    update: Annotated[
        str | None, typer.Option(metavar="JSON", help="Write this update, as if a node returned it.")
    ] = None,
    put: Annotated[
        tuple[str, str, str] | None,
        typer.Option(
            metavar="NAMESPACE KEY JSON", help="Set an item in the long-term store, such as: users/ada diet {…}"
        ),
    ] = None,
    delete: Annotated[
        tuple[str, str] | None, typer.Option(metavar="NAMESPACE KEY", help="Delete an item from the long-term store.")
    ] = None,
    field: Annotated[str, typer.Option(metavar="NAME", help="The state field that holds the messages.")] = "messages",
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="The id of the appended message.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Write the whole list and bypass the reducer.")
    ] = False,
    graph: Graph = None,
    python: Python = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the result and store nothing.")] = False,
    as_json: AsJson = False,
    no_writes: NoWrites = False,
) -> None:
    """Edit a run's state through the field's real reducer.

    Editing an earlier snapshot starts a branch. The original run is not changed.
    """
    check_no_writes(no_writes, as_json)
    if sum(given is not None for given in (append, replace, remove, update, put, delete)) != 1:
        raise Refused(
            "Give exactly one of --append, --replace, --remove and --update, or for the store, --put or --delete."
        )
    if put:
        change = item_edit("put", (put[0], put[1], read_json(put[2], "--put")))
    elif delete:
        change = item_edit("delete", delete)
    elif append is not None:
        change = Edit("append", field, value={"type": "human", "content": append, "id": id})
    elif replace:
        change = Edit("replace", field, replace[0], value={"content": replace[1]})
    else:
        change = (
            Edit("remove", field, remove) if update is None else Edit("update", value=read_json(update, "--update"))
        )
    change.overwrite = overwrite
    kind = requests.PreviewEdit if dry_run else requests.ApplyEdit
    with Store() as store:
        stored = store.load(run)
        earlier = stored.invocation_at(stored.at(at))
        result = POOL.call(kind(Cursor(run, at, target_to_continue(earlier, graph, python)), change))
        stored = store.refresh(stored) if dry_run or result == run else store.load(result)
    if not dry_run:
        warn_if_langgraph_changed(earlier, stored)
    snapshot = from_data(requests.PreviewResult, result).on(stored) if dry_run else stored.at()
    if as_json and dry_run:
        print_json(snapshot_json(stored, snapshot, with_writes=not no_writes))
    elif as_json:
        print_run_json(stored, with_writes=not no_writes)
    else:
        print_snapshot(snapshot, stored.graph_at(snapshot)) if dry_run else print_run(stored)
        _print_edit_notes(stored, snapshot)


def replay(
    run: Annotated[str, typer.Argument(metavar="RUN|FILE.reel", help="A run's id, or a .reel file.")],
    graph: Graph = None,
    replayed: Annotated[
        str, typer.Option("--replay", metavar="none|tools|models|all", help="Which calls get their recorded answers.")
    ] = "all",
    live: Live = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="Allow this state field, or a path such as order.created, to differ."),
    ] = None,
    accept: Annotated[
        bool,
        typer.Option("--accept", help="Give a call with no recorded answer the nearest one, and rewrite the .reel."),
    ] = False,
    no_mask: Annotated[
        bool, typer.Option("--no-mask", help="With --accept, keep values that look like API keys.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="With --accept, rewrite the .reel even if it loses its other branches.")
    ] = False,
    timeout: Timeout = None,
    python: Python = None,
    as_json: AsJson = False,
    no_writes: NoWrites = False,
) -> int:
    """Replay a whole run on your current code.

    Calls get their recorded answers. Shows the first state that differs from the recording, and then exits with 1.
    """
    from statereel.export.files import check_holds_one_run, rewrite_reel

    check_no_writes(no_writes, as_json)
    options = _with_replay(Options(), replayed, live)
    if is_reel_path(run) and graph is None:
        raise Refused("A .reel file does not say where its graph is. Name it with --graph TARGET.")
    with Store() as store:
        old = store.load(run_id_for(store, run))
        request = Replay(
            Cursor(old.id, target=target_to_continue(old.invocations[-1], graph, python)), options, accept, ignore or []
        )
        try:
            if accept and is_reel_path(run) and not force:
                check_holds_one_run(store, old, run)
            result = run_to_end(request, timeout).wait()
        except Refused:
            for opened in store.summaries(tree=old.tree) if is_reel_path(run) else ():
                store.delete(opened.id)  # a refused command must store nothing
            raise
    # If the worker had to be killed, only the run's id is known.
    done = Replayed(result) if isinstance(result, str) else from_data(Replayed, result)
    new, differences = _finished_run(done.id), done.differences
    report = replay_report(old, new, differences)
    is_accepted = accept and new.status in ("done", "paused")
    if is_accepted and is_reel_path(run):
        rewrite_reel(str(home()), new.id, os.path.expanduser(run), mask=not no_mask)
        print(f"Rewrote {run}", file=sys.stderr)
    if as_json:
        print_run_json(new, with_writes=not no_writes, more={"differences": differences, "excused": done.excused})
    else:
        print_line(f"Run {new.id}: a replay of {run}, {new.status}, {len(new.snapshots)} snapshot(s)", "bold")
        print_line(
            report or f"Every state is the same{', except for the allowed differences' if done.excused else ''}."
        )
        if done.excused:
            print_line(f"\n{allowed_differences_text(done.excused)}", "dim")
    if is_older_recording(old):
        print_notice(OLDER_RECORDING)
    return 0 if is_accepted or (not report and new.status in ("done", "paused")) else 1


def _print_edit_notes(run: Run, snapshot: Snapshot) -> None:
    for change in (change for change in snapshot.changes if change.messages):
        for fault in faults_at(run, snapshot, change.field):
            print_line(f"\nWarning: {fault}", "yellow")
    unfinished = run.question_at(snapshot.index - 1)
    if unfinished and snapshot.next == run.at(snapshot.index - 1).next:
        print_line(
            "\nThe waiting interrupt was raised before this edit. To raise it again, continue with no answer.", "yellow"
        )
    print_line(f"\nThe same in Python:\n{edit_python(run, snapshot)}", "dim")


def _options(context: str | None, config: str | None, pause_before: list[str] | None, max_steps: int) -> Options:
    configurable = read_json(config, "--config")
    if not isinstance(configurable, dict | None):
        raise Refused('--config must be a JSON object, such as {"user_id": "7"}.')
    return Options(
        context=read_json(context, "--context"),
        config=configurable,
        pause_before=pause_before or [],
        max_steps=max_steps,
    )


def _with_replay(options: Options, replayed: Any, live: list[str] | None) -> Options:
    check_replay_mode(replayed)
    options.replay, options.live = replayed, live or []
    return options


def _invoke(request: Any, timeout: float | None) -> Run:
    return _finished_run(run_to_end(request, timeout).wait())


def _finished_run(id: str) -> Run:
    with Store() as store:
        stored = store.load(id)
    POOL.explain(stored)
    return stored


def _report(run: Run, as_json: bool, no_writes: bool) -> int:
    """Prints the run and returns the exit status."""
    if as_json:
        print_run_json(run, with_writes=not no_writes)
    else:
        print_run(run)
    return 0 if run.status in ("done", "paused") else 1
