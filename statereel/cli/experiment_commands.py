"""The commands that send a recorded model request again, sample it, and search it for a cause."""

from typing import Annotated, get_args

import typer

from statereel.cli.arguments import AsJson, At, Graph, Python, RunId, target_to_continue
from statereel.cli.experiment_output import print_samples, print_search, print_try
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
from statereel.cli.output import print_json, print_line, print_notice, print_table
from statereel.cli.progress import run_to_end
from statereel.errors import Refused, unknown
from statereel.model.calls import call_json
from statereel.model.experiment_plans import cost_of, extended, planned, rates_outside, sources_of
from statereel.model.experiments import Behaviour, Experiment
from statereel.model.model_calls import find_call
from statereel.model.requests import (
    CALLS_AT_ONCE,
    DEFAULT_BUDGET,
    DEFAULT_SAMPLES,
    MODEL_SECONDS,
    Cursor,
    RunExperiment,
)
from statereel.model.run import Run
from statereel.model.sample_outcomes import Grouping
from statereel.project.prompt_sources import project_of
from statereel.project.targets import parse_check
from statereel.storage import Store
from statereel.view.experiment_results import experiment_json, result_of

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
Calls = Annotated[
    list[str] | None, typer.Option("--calls", metavar="TOOL", help="Test whether the model calls this tool.")
]
Says = Annotated[str | None, typer.Option(metavar="TEXT", help="Test whether it says this text, in any case.")]
Check = Annotated[
    str | None,
    typer.Option(metavar="FILE.py:FUNCTION", help="Test with your function, which gets the reply and returns a bool."),
]
AddTo = Annotated[str | None, typer.Option(metavar="ID", help="Continue this experiment.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Start over, even if the same experiment was left unfinished.")]
Parallel = Annotated[int, typer.Option(metavar="N", help="How many calls to make at once.")]
Rate = typer.Option(metavar="RATE", min=0, max=1, help="Exit with 1 if a rate is beyond this, such as 0.1.")
GroupBy = Annotated[str | None, typer.Option(metavar="tool|path|text", help="How to group the outcomes.")]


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
    request = RunExperiment(Cursor(run, at), "try", call, timeout=timeout)
    request.change = change_of(system, rewrites, drop_messages, drop_tools, params)
    request.options.offline, request.options.live = own_model, live or []
    stored, experiment = _carry_out(request, model, base_url, graph, python)
    found = find_call(stored, experiment.at, experiment.call)
    if as_json:
        print_json(call_json(stored.table, found.node, experiment.last_call()) | {"id": experiment.id})
    else:
        print_try(stored, found, experiment)
    return _status(stored, experiment)


def sample(
    run: RunId,
    at: At = None,
    call: CallNumber = None,
    count: Annotated[
        int | None, typer.Option("-n", metavar="N", help=f"Samples of each variant. Default: {DEFAULT_SAMPLES}.")
    ] = None,
    calls: Calls = None,
    says: Says = None,
    check: Check = None,
    system: System = None,
    rewrites: Rewrites = None,
    drop_messages: DropMessages = None,
    drop_tools: DropTools = None,
    params: Params = None,
    model: Model = None,
    base_url: BaseUrl = None,
    own_model: OwnModel = False,
    for_both: Annotated[bool, typer.Option("--for-both", help="Send both variants to --model.")] = False,
    only_changed: Annotated[bool, typer.Option("--only-changed", help="Do not sample the original.")] = False,
    whole: Annotated[bool, typer.Option("--whole", help="Run the graph on from snapshot --at, each time.")] = False,
    max_calls: Annotated[
        int | None, typer.Option(metavar="N", help="With --whole, end a sample after this many model calls.")
    ] = None,
    against: Annotated[str | None, typer.Option(metavar="RUN", help="Compare with this run or branch.")] = None,
    against_at: Annotated[int | None, typer.Option(metavar="N", help="The snapshot to use in that run.")] = None,
    at_most: Annotated[float | None, Rate] = None,
    at_least: Annotated[float | None, Rate] = None,
    group_by: GroupBy = None,
    add_to: AddTo = None,
    fresh: Fresh = False,
    parallel: Parallel = CALLS_AT_ONCE,
    live: Allowed = None,
    timeout: Timeout = MODEL_SECONDS,
    graph: Graph = None,
    python: Python = None,
    as_json: AsJson = False,
) -> int:
    """Send a recorded model request many times, and count the outcomes.

    With a change, a model or --against, two variants are sampled in turn and compared. No tool runs.
    """
    request = RunExperiment(Cursor(run, at), "sample", call, whole=whole, calls_a_sample=max_calls, timeout=timeout)
    request.most = count if count is not None else 1 if add_to else DEFAULT_SAMPLES
    request.change = change_of(system, rewrites, drop_messages, drop_tools, params)
    request.against, request.against_at = against, against_at
    request.for_both, request.only_changed = for_both, only_changed
    request.add_to, request.fresh, request.parallel = add_to, fresh, parallel
    request.options.offline, request.options.live = own_model, live or []
    _set_test(request, calls, says, check)
    if (at_most is not None or at_least is not None) and not (request.behaviour or add_to):
        raise Refused("--at-most and --at-least limit the rate of a test. Add --calls TOOL, --says TEXT or --check.")
    grouping = _grouping(group_by)
    stored, experiment = _carry_out(request, model, base_url, graph, python)
    _print(stored, experiment, as_json, grouping)
    problems = rates_outside(experiment, at_least, at_most)
    for problem in problems:
        print_notice(problem)
    return _status(stored, experiment) or int(bool(problems))


def why(
    run: RunId,
    at: At = None,
    call: CallNumber = None,
    calls: Calls = None,
    says: Says = None,
    check: Check = None,
    budget: Annotated[int, typer.Option(metavar="CALLS", help="The most model calls to make.")] = DEFAULT_BUDGET,
    with_question: Annotated[
        bool, typer.Option("--with-question", help="Leave out the user's latest question too.")
    ] = False,
    model: Model = None,
    base_url: BaseUrl = None,
    own_model: OwnModel = False,
    add_to: AddTo = None,
    fresh: Fresh = False,
    parallel: Parallel = CALLS_AT_ONCE,
    live: Allowed = None,
    timeout: Timeout = MODEL_SECONDS,
    graph: Graph = None,
    python: Python = None,
    as_json: AsJson = False,
) -> int:
    """Find the sentences of a model request that bring a reply about.

    Without a test, it looks for the tool calls of the recorded reply. No tool runs.
    """
    request = RunExperiment(Cursor(run, at), "why", call, most=budget, with_question=with_question, timeout=timeout)
    request.add_to, request.fresh, request.parallel = add_to, fresh, parallel
    request.options.offline, request.options.live = own_model, live or []
    _set_test(request, calls, says, check)
    stored, experiment = _carry_out(request, model, base_url, graph, python)
    _print(stored, experiment, as_json)
    return _status(stored, experiment)


def experiments(
    run: RunId,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this experiment in full.")] = None,
    group_by: GroupBy = None,
    as_json: AsJson = False,
) -> None:
    """List a run's experiments, or show one. No model is called."""
    with Store() as store:
        stored, found = store.load(run), [store.experiment(run, id)] if id else store.experiments(run)
    if id:
        _print(stored, found[0], as_json, _grouping(group_by))
    elif as_json:
        print_json([experiment_json(stored, item) for item in found])
    elif not found:
        print_line(f"Run {run} has no experiments. Start one with `statereel sample {run}`.")
    else:
        headlines = [result.headline if (result := result_of(item)) else "" for item in found]
        rows = [(item.id, item.kind, item.at, item.status, item.model_calls) for item in found]
        headings = ["id", "kind", "snapshot", "status", "calls", "result"]
        print_table(headings, ([*row, headline] for row, headline in zip(rows, headlines, strict=True)))


def _set_test(request: RunExperiment, calls: list[str] | None, says: str | None, check: str | None) -> None:
    request.check = None if check is None else parse_check(check)
    if calls or says is not None or request.check:
        request.behaviour = Behaviour(calls or [], says or "", str(request.check.attribute) if request.check else "")


def _grouping(name: str | None) -> Grouping | None:
    known: dict[str, Grouping] = {item: item for item in get_args(Grouping)}
    if name is not None and name not in known:
        raise unknown("grouping", name, known)
    return known.get(name or "")


def _carry_out(
    request: RunExperiment, model: str | None, base_url: str | None, graph: str | None, python: str | None
) -> tuple[Run, Experiment]:
    """Completes a request with its model and its graph, says what it may cost, and waits for it."""
    with Store() as store:
        run = store.load(request.cursor.run)
        earlier = store.experiment(run.id, request.add_to) if request.add_to else None

        def plan() -> Experiment:
            return extended(request, earlier, run, store.load) if earlier else planned(request, run, store.load)

        source = sources_of(plan(), run, store.load)[0]
        request.options.endpoint = endpoint_of(source.endpoint, model=model, base_url=base_url)
        request.cursor.target = target_to_continue(source.invocation, graph, python)
        wanted = plan()
        if request.kind != "try":
            cost = cost_of(wanted, sources_of(wanted, run, store.load))
            print_notice(f"At most {cost.calls:,} model calls, which send about {cost.tokens:,} tokens.")
    id = run_to_end(request, None, wanted.most_samples).wait()
    with Store() as store:
        return store.load(run.id), store.experiment(run.id, id)


def _print(run: Run, experiment: Experiment, as_json: bool, grouping: Grouping | None = None) -> None:
    if as_json:
        print_json(experiment_json(run, experiment, grouping, project_of(run)))
    elif experiment.kind == "why":
        print_search(run, experiment)
    elif experiment.kind == "try":
        print_try(run, find_call(run, experiment.at, experiment.call), experiment)
    else:
        print_samples(run, experiment, grouping)


def _status(run: Run, experiment: Experiment) -> int:
    """Says why an experiment did not finish, if it did not, and returns the exit status."""
    if error := experiment.error:
        is_worth_continuing = experiment.kind != "try" and any(not sample.error for sample in experiment.samples)
        again = f"To continue it: statereel {experiment.kind} {run.id} --add-to {experiment.id}"
        print_notice(" ".join(filter(None, [error.message, error.advice, again * is_worth_continuing])))
    return int(experiment.status != "done")
